package transport

import (
	"bytes"
	"io"
	"net/http"
	"time"
)

// How much of a response that is to be retried is kept, and how long that may take.
const (
	maxKept     = 64 << 10
	maxKeepTime = time.Second
)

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
