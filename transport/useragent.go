package transport

import (
	"maps"
	"net/http"
)

// UserAgent is the layer that sets the User-Agent header of requests that have none.
type UserAgent string

// It needs no step: a request gets the header as it leaves, for the base or for a Middleware beneath the layer.
func (UserAgent) over(next step, _ *builder) step { return next }

// apply returns req, or a copy with the header if it lacks one.
func (l UserAgent) apply(req *http.Request) *http.Request {
	if l == "" || req.Header["User-Agent"] != nil {
		return req
	}
	out := req.WithContext(req.Context())
	out.Header = make(http.Header, len(req.Header)+1)
	maps.Copy(out.Header, req.Header)
	out.Header["User-Agent"] = []string{string(l)}
	return out
}
