package transport

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/polite/polite/internal/robots"
	"github.com/polite/polite/internal/verdict"
)

// MaxBody is the layer that limits the bytes of a response body, as the caller reads them, and so
// after the base has decompressed them. Zero or Off means no limit.
//
// A longer body gives that many bytes and then [ErrBodyTooLarge], and its connection and slot are freed. That is no
// failure of the host, and is not retried. Upgraded connections and the fetches of [Robots] are not limited.
type MaxBody int64

func (l MaxBody) over(next step, _ *builder) step {
	if l <= 0 {
		return next
	}
	return &maxBodyStep{int64(l), next}
}

type maxBodyStep struct {
	limit int64
	next  step
}

func (s *maxBodyStep) roundTrip(c *call, req *http.Request) result {
	r := s.next.roundTrip(c, req)
	if r.err != nil || r.resp.Body == http.NoBody || verdict.IsUpgrade(req, r.resp) || robots.IsFetch(req.Context()) {
		return r
	}
	r.resp.Body = &limitedBody{ReadCloser: http.MaxBytesReader(nil, r.resp.Body, s.limit), host: c.host, attempts: c.log.earlier + c.log.attempts}
	return r
}

// A limitedBody words the error of an [http.MaxBytesReader], and lets go of the rest of the body.
type limitedBody struct {
	io.ReadCloser
	host     string
	attempts int
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		_ = b.Close()
		why := fmt.Errorf("%w: it has over %d bytes: raise MaxBody, or leave this URL out", ErrBodyTooLarge, over.Limit)
		err = &Error{Host: b.host, Attempts: b.attempts, Err: why}
	}
	return n, err
}
