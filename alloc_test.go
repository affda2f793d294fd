package polite_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestSuccessPathAddsFewAllocations(t *testing.T) {
	base := BaseFunc(func(req *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader("ok")), Request: req}, nil
	})
	cfg := polite.Config{Default: polite.Policy{Rate: 1e9, Burst: 1e6}, Hosts: Hosts{"*.test/v1/": {MaxWait: Sec}}}
	transport := polite.Must(polite.NewTransport(base, cfg))
	req := polite.Must(http.NewRequest(http.MethodGet, Site+"/v1/items", nil))

	for _, tt := range []struct {
		name    string
		context func() (context.Context, context.CancelFunc)
		most    float64
	}{
		{"no cancellation", func() (context.Context, context.CancelFunc) { return context.Background(), func() {} }, 10},
		{"one cancellable context", func() (context.Context, context.CancelFunc) { return t.Context(), func() {} }, 12},
		{"a new one for each call", func() (context.Context, context.CancelFunc) { return context.WithCancel(context.Background()) }, 12},
	} {
		allocs := func(rt http.RoundTripper) float64 {
			return testing.AllocsPerRun(500, func() {
				ctx, cancel := tt.context()
				defer cancel()
				resp := polite.Must(rt.RoundTrip(req.WithContext(ctx)))
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			})
		}
		added := allocs(transport) - allocs(base)
		if t.Logf("%s: %v added", tt.name, added); added > tt.most {
			t.Errorf("%s: want at most %v", tt.name, tt.most)
		}
	}
}
