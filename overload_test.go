package polite_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

// slowBackend takes 100 ms over each request, so five at once make 50 a second.
func slowBackend(t *testing.T) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) }))
	t.Cleanup(server.Close)
	return server
}

// wantCapacityFound has 16 workers with the zero Config call url, which serves capacity calls a second and
// answers the rest with bare 503s. The pace depends on the machine, so only the long form is held to it.
func wantCapacityFound(t *testing.T, url string, capacity float64) {
	calls := 200
	if testprog.IsLong() {
		calls = 1000
	}
	base := &http.Transport{MaxIdleConnsPerHost: 16}
	defer base.CloseIdleConnections()
	var refused atomic.Int64
	counter := BaseFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err == nil && resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") == "" {
			refused.Add(1)
		}
		return resp, err
	})
	r := &Rig{T: t, Client: polite.Must(polite.NewTransport(counter, polite.Config{})).Client()}
	began := time.Now()
	succeeded := calls - r.JobOver(16, calls, func(int) string { return url })
	pace := float64(succeeded) / capacity / time.Since(began).Seconds()
	t.Logf("%d of %d calls succeed, after %d refusals, at a pace of %.2f", succeeded, calls, refused.Load(), pace)
	if refused.Load() == 0 {
		t.Error("no bare 503 came, so the limit is not in force")
	}
	if refused.Load() > int64(calls/2) { // retries alone may get a short job through
		t.Errorf("want at most %d refusals", calls/2)
	}
	if succeeded < calls {
		t.Errorf("%d calls were lost, want none", calls-succeeded)
	}
	if testprog.IsLong() && pace < 0.85 {
		t.Error("want a pace of at least 0.85")
	}
}

func TestBare503sOfNginxLimitReq(t *testing.T) {
	t.Parallel()
	wantCapacityFound(t, testprog.Nginx503(t, 40, 10), 40)
}

func TestBare503sOfNginxLimitConn(t *testing.T) {
	t.Parallel()
	wantCapacityFound(t, testprog.NginxConn(t, 5, slowBackend(t).URL), 50)
}

func TestBare503sOfHAProxyMaxconn(t *testing.T) {
	t.Parallel()
	wantCapacityFound(t, testprog.HAProxy(t, 5, slowBackend(t).Listener.Addr().String()), 50)
}
