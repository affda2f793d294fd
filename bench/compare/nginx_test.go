package compare

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/bench/rivals"
	"github.com/polite/polite/internal/testprog"
	"github.com/polite/polite/internal/testrig"
)

// TestNginxRow prints the README's rows for a real nginx. The contenders run at once, each against its own.
func TestNginxRow(t *testing.T) {
	testprog.Long(t)
	const calls = 1000
	succeeded, refused, took := make([]string, len(contenders)), make([]string, len(contenders)), make([]string, len(contenders))
	var wg sync.WaitGroup
	for i, c := range contenders {
		nginx := polite.Must(url.Parse(testprog.Nginx503(t, 40, 10)))
		wg.Go(func() {
			base := &http.Transport{MaxIdleConnsPerHost: 16}
			defer base.CloseIdleConnections()
			var refusals atomic.Int64
			toNginx := testrig.BaseFunc(func(req *http.Request) (*http.Response, error) {
				req = req.Clone(req.Context())
				req.URL.Host = nginx.Host
				resp, err := base.RoundTrip(req)
				if err == nil && resp.StatusCode == http.StatusServiceUnavailable {
					refusals.Add(1)
				}
				return resp, err
			})
			began := time.Now()
			n := work(t.Context(), c.client(toNginx, rivals.Settings{}), 16, calls)
			succeeded[i], refused[i], took[i] = fmt.Sprintf("%.1f%%", 100*float64(n)/calls), fmt.Sprint(refusals.Load()), seconds(time.Since(began))
			if c.name == "polite" && n < calls {
				t.Errorf("polite lost %d calls, want none", calls-n)
			}
		})
	}
	wg.Wait()
	row := func(name string, texts []string) { fmt.Printf("| %s | %s |\n", name, strings.Join(texts, " | ")) }
	row("nginx `limit_req` at 40 a second, with bare 503s; 16 workers make 1,000 calls: calls that succeed", succeeded)
	row("... 503s", refused)
	row("... time taken (serving all needs 25 s)", took)
}
