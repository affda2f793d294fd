package verdict

import (
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
)

// passingWords are found in the reason phrases of refusals that may pass: 408, 429, 500, 502, 503 and 504.
var passingWords = []string{"timeout", "time-out", "timed out", "too many", "internal", "bad gateway", "proxy error", "unavailable", "busy"}

// commonPhrases are reason phrases that are not the standard's, and are known even if the base hides its proxy.
var commonPhrases = []string{"proxy error", "service temporarily unavailable", "gateway time-out", "request time-out", "authenticationrequired"}

// ofProxy judges an error that came before there was a connection, if it is a proxy's.
func ofProxy(err error, s Sending) (Kind, bool) {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		switch {
		case op.Op == "proxyconnect" && !isPermanent(err):
			return ProxyError, true
		case op.Op == "socks connect" && mentions(op.Error(), []string{"authentication", "not allowed", "not supported"}):
			return Permanent, true
		}
		return 0, false
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if !isConnectRefusal(err, s) {
		return 0, false
	}
	if mentions(strings.ToLower(err.Error()), passingWords) {
		return ProxyError, true
	}
	return Permanent, true
}

// isConnectRefusal reports whether err stands for a proxy's answer to CONNECT.
// net/http keeps only the reason phrase, as the whole text of a plain error.
func isConnectRefusal(err error, s Sending) bool {
	text := err.Error()
	if !s.Traced || s.Request.URL.Scheme != "https" {
		return false
	}
	if slices.Contains(commonPhrases, strings.ToLower(text)) {
		return true
	}
	for status := 300; status < 600; status++ {
		if phrase := http.StatusText(status); phrase != "" && strings.EqualFold(text, phrase) {
			return true
		}
	}
	// A phrase of the proxy's own. The other errors at this stage are those of the socket and of TLS.
	t, ok := s.Base.(*http.Transport)
	if !ok || t.Proxy == nil || has[net.Error](err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || strings.HasPrefix(text, "tls: ") {
		return false
	}
	proxy, _ := t.Proxy(s.Request)
	return proxy != nil
}
