package polite_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/polite/polite"
)

func ExampleNewClient() {
	hits := 0
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if hits++; hits == 1 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()

	client, err := polite.NewClient(polite.Config{
		Default: polite.Policy{Rate: 20, Concurrency: 3},
	})
	if err != nil {
		log.Print(err)
		return
	}
	resp, err := client.Get(server.URL)
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	fmt.Println(resp.Status, "at attempt", hits)
	// Output: 200 OK at attempt 2
}

func ExampleError() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "1800")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()

	client := polite.Must(polite.NewClient(polite.Config{}))
	for range 2 {
		resp, err := client.Get(server.URL)
		if e, ok := errors.AsType[*polite.Error](err); ok && errors.Is(e, polite.ErrPaused) {
			fmt.Println("not sent: come back in", time.Until(e.RetryAt).Round(time.Minute))
		} else if err == nil {
			fmt.Println(resp.Status)
			_ = resp.Body.Close()
		}
	}
	// Output:
	// 429 Too Many Requests
	// not sent: come back in 30m0s
}

func ExampleWithOverride() {
	t := polite.Must(polite.NewTransport(nil, polite.Config{
		Default: polite.Policy{Concurrency: 3},
		Hosts:   map[string]polite.Policy{"*.example.org": {Rate: polite.Per(30, time.Minute)}},
	}))
	ctx := polite.WithOverride(context.Background(), polite.Override{Attempts: 2})
	p := t.PolicyFor(httptest.NewRequestWithContext(ctx, http.MethodGet, "https://api.example.org/", nil))
	fmt.Println(p.Rate, p.Concurrency, p.Retry.Attempts)
	// Output: 0.5 3 2
}
