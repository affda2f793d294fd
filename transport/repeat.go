package transport

import (
	"net/http"
	"strconv"
	"strings"
)

// mayRepeat reports whether sending the request again can do no harm.
func (c *call) mayRepeat(resp *http.Response) bool {
	if hasBody(c.req) && c.req.GetBody == nil || c.retriedAbove() {
		return false
	}
	switch o := c.outcome; {
	case o.unsent, o.verdict == unprocessed:
		return true
	case o.verdict == throttled && turnedAway(resp): // a 503 may come from a proxy, after the work was done
		return true
	}
	return c.override.Idempotent || isIdempotent(c.req)
}

// turnedAway reports whether resp is a 403 or a 429, with which a server refuses before it acts.
func turnedAway(resp *http.Response) bool {
	return statusOf(resp) == http.StatusForbidden || statusOf(resp) == http.StatusTooManyRequests
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func isIdempotent(req *http.Request) bool {
	switch req.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		// As in net/http, a key without values marks the request and is not sent.
		if values, ok := req.Header[name]; ok && (len(values) == 0 || values[0] != "") {
			return true
		}
	}
	return false
}

// retriedAbove reports whether something above is retrying already, so that
// our attempts would multiply with its own.
func (c *call) retriedAbove() bool {
	if c.req.Context().Value(retryingKey{}) != nil {
		return true
	}
	if n, _ := strconv.Atoi(c.req.Header.Get("X-Stainless-Retry-Count")); n > 0 {
		return true
	}
	for field := range strings.SplitSeq(c.req.Header.Get("Amz-Sdk-Request"), ";") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(field), "attempt="); ok {
			n, _ := strconv.Atoi(value)
			return n > 1
		}
	}
	return false
}
