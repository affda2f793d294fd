package verdict

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

func TestProxysOwnPhrases(t *testing.T) {
	req := httptest.NewRequest(http.MethodGet, "https://origin.test", nil)
	bare := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.test"})}
	wrapped := struct{ http.RoundTripper }{bare}
	for _, tt := range []struct {
		base   http.RoundTripper
		phrase string
		want   Kind
	}{
		{bare, "Proxy Error", ProxyError},
		{bare, "Bad Gateway", ProxyError},
		{bare, "Too busy", ProxyError},
		{bare, "Blocked by gateway policy", Permanent},
		{wrapped, "Proxy Error", ProxyError},
		{wrapped, "Service Temporarily Unavailable", ProxyError},
		{wrapped, "Gateway Time-out", ProxyError},
		{wrapped, "authenticationrequired", Permanent},
		{wrapped, "the dialer has no route", NetError},
	} {
		if got := OfError(errors.New(tt.phrase), Sending{Base: tt.base, Request: req, Traced: true}); got.Kind != tt.want {
			t.Errorf("%q from a %T: got kind %d, want %d", tt.phrase, tt.base, got.Kind, tt.want)
		}
	}
}
