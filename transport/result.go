package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/polite/polite/internal/redact"
	"github.com/polite/polite/internal/verdict"
)

// How much of a response that is to be retried is kept, and how long that may take.
const (
	maxKept     = 64 << 10
	maxKeepTime = time.Second
)

// A result is an attempt's, kept in case no later attempt starts.
type result struct {
	resp    *http.Response
	err     error
	outcome verdict.Outcome
}

// after returns what the call ends in, given the error that stopped its retry.
func (last result) after(c *call, stop error) (*http.Response, error) {
	ours, isOurs := errors.AsType[*Error](stop)
	switch {
	case c.outcome.Kind == verdict.Abandoned:
		if last.resp != nil {
			closeBody(last.resp.Body)
		}
		return nil, stop
	case last.resp == nil && isOurs:
		return nil, ours.after(redact.Error(last.err, c.req))
	}
	c.outcome = last.outcome
	return last.resp, last.err
}

// setAside moves the body of resp into memory, which frees its slot and its connection.
func setAside(resp *http.Response) {
	body := resp.Body
	if body == http.NoBody {
		return
	}
	timer := time.AfterFunc(maxKeepTime, func() { closeBody(body) })
	data, err := io.ReadAll(io.LimitReader(body, maxKept+1))
	inTime := timer.Stop()
	if inTime {
		closeBody(body)
	}
	kept := io.Reader(bytes.NewReader(data[:min(len(data), maxKept)]))
	if err != nil || !inTime || len(data) > maxKept {
		kept = io.MultiReader(kept, cut{})
	}
	resp.Body = io.NopCloser(kept)
}

// cut is the end of a body that was not kept whole.
type cut struct{}

func (cut) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }
