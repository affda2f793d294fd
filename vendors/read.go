package vendors

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxText bounds what a compressed response may grow to.
	maxText = 1 << 20
	// maxRequest is how much of a request's body is read.
	maxRequest = 64 << 20
)

// textOf returns the body of a response, unpacked if the caller has asked for gzip itself.
func textOf(resp *http.Response) io.Reader {
	if !strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		return resp.Body
	}
	unpacked, err := gzip.NewReader(resp.Body)
	if err != nil {
		return http.NoBody
	}
	return io.LimitReader(unpacked, maxText)
}

// decode returns what fits a T of the JSON in r. A field of another type, or text that is no JSON, leaves zero values.
func decode[T any](r io.Reader) (v T) {
	_ = json.NewDecoder(r).Decode(&v) // what cannot be read says nothing
	return v
}

// readRequest shows read a copy of the request's body, if there is one of the given media type.
func readRequest(req *http.Request, mediaType string, read func(io.Reader)) {
	if req.GetBody == nil || !strings.Contains(strings.ToLower(req.Header.Get("Content-Type")), mediaType) {
		return
	}
	body, err := req.GetBody()
	if err != nil {
		return
	}
	read(io.LimitReader(body, maxRequest))
	body.Close()
	// The GetBody of some SDKs rewinds the request's own reader, which must not be left at its end.
	if body, err = req.GetBody(); err == nil {
		body.Close()
	}
}

// pathOf returns the path that a response answers. A hand-made response may name no request.
func pathOf(resp *http.Response) string {
	if resp.Request == nil || resp.Request.URL == nil {
		return ""
	}
	return resp.Request.URL.Path
}

// seconds converts a number that a server has given, which may be anything.
func seconds(n float64) time.Duration {
	const longest = 1 << 31
	if n > 0 {
		return time.Duration(min(n, longest) * float64(time.Second))
	}
	return 0
}

// retryAfter reads the header where polite does not: on a 200.
func retryAfter(resp *http.Response) time.Duration {
	n, _ := strconv.ParseFloat(resp.Header.Get("Retry-After"), 64)
	return seconds(n)
}

// noData reports whether a GraphQL response has no data, so that no part of a mutation has run.
func noData(data json.RawMessage) bool { return len(data) == 0 || string(data) == "null" }
