package vendors_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/vendors"
)

// An account that is out of credit is told so at once, since no wait would cure that.
func ExampleOpenAI() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, `{"error":{"type":"insufficient_quota"}}`)
	}))
	defer api.Close()

	t := polite.Must(polite.NewTransport(nil, polite.Config{Default: vendors.OpenAI()}))
	resp, err := t.Client().Post(api.URL, "application/json", strings.NewReader(`{"model":"any"}`))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "after", t.Stats().Total.Attempts, "attempt")
	// Output: 429 Too Many Requests after 1 attempt
}

func withDailyBudget() polite.Policy {
	p := vendors.OpenAI()
	p.MaxWait = 10 * time.Minute
	p.Limits = []polite.Limit{{Name: "daily", Max: 2_000_000, Window: 24 * time.Hour, Unit: "tokens", Scope: polite.PerHost}}
	return p
}

func behindGateway() polite.Policy {
	p := vendors.OpenAI()
	preset := p.Inspect
	p.Inspect = func(resp *http.Response, s *polite.Signal) {
		preset(resp, s)
		if resp.Header.Get("X-Gateway-Busy") != "" {
			s.Throttled, s.Unapplied = true, true
		}
	}
	return p
}
