package polite_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/polite/polite"
)

var llmPlan = polite.Policy{
	Limits: []polite.Limit{
		{Max: 500, Window: time.Minute},
		{Max: 30_000, Window: time.Minute, Burst: 30_000, Unit: "tokens"},
		{Name: "daily", Max: 1_000_000, Window: 24 * time.Hour, Unit: "tokens"},
	},
	Timeout: polite.Timeouts{Header: 15 * time.Minute},
}

func complete(ctx context.Context, client *http.Client, url, body string, maxTokens int64) ([]byte, error) {
	ctx, settle := polite.WithCost(ctx, polite.Cost{"tokens": int64(len(body)/4) + maxTokens})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	data, err := io.ReadAll(resp.Body)
	var answer struct {
		Usage struct {
			Total int64 `json:"total_tokens"`
		} `json:"usage"`
	}
	if json.Unmarshal(data, &answer) == nil && answer.Usage.Total > 0 { // otherwise the estimate stands
		settle(polite.Cost{"tokens": answer.Usage.Total})
	}
	return data, err
}

// An LLM plan counts tokens. Each call reserves the most that it can use, and gives back the rest.
func ExampleWithCost() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"usage": {"total_tokens": 120}}`)
	}))
	defer server.Close()

	t := polite.Must(polite.NewTransport(nil, polite.Config{Default: llmPlan}))
	for _, maxTokens := range []int64{4000, 50_000} {
		_, err := complete(context.Background(), t.Client(), server.URL, `{"prompt": "Hello"}`, maxTokens)
		fmt.Println("answered:", err == nil, "too dear:", errors.Is(err, polite.ErrCostTooHigh))
	}
	for _, s := range t.Stats().Limits {
		if s.Limit.Name == "daily" {
			fmt.Println("used today:", s.Used)
		}
	}
	// Output:
	// answered: true too dear: false
	// answered: false too dear: true
	// used today: 120
}

type customerKey struct{}

var vendorPlan = polite.Policy{
	Key: func(req *http.Request) string {
		customer, _ := req.Context().Value(customerKey{}).(string)
		return customer
	},
	Limits: []polite.Limit{
		{Name: "customer's day", Max: 100, Window: 24 * time.Hour},
		{Name: "whole app", Max: 200, Window: time.Second, Scope: polite.PerHost},
	},
	MaxWait: 5 * time.Second,
}

// A service calls a vendor for many customers. Each has an allowance, and all share the vendor's limit.
func ExampleLimit_tenants() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()

	client := polite.Must(polite.NewClient(polite.Config{Default: vendorPlan}))
	call := func(customer string) string {
		ctx := context.WithValue(context.Background(), customerKey{}, customer)
		resp, err := client.Do(polite.Must(http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)))
		if e, ok := errors.AsType[*polite.Error](err); ok {
			return fmt.Sprintf("refused by %q for %.0f hours", e.Limit, time.Until(e.RetryAt).Hours())
		} else if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		return resp.Status
	}
	for range 100 {
		call("ann")
	}
	fmt.Println("ann:", call("ann"))
	fmt.Println("bob:", call("bob"))
	// Output:
	// ann: refused by "customer's day" for 24 hours
	// bob: 200 OK
}

// work runs a job now, or returns the time for which to requeue it.
func work(ctx context.Context, client *http.Client, url string) (requeueAt time.Time, err error) {
	req, err := http.NewRequestWithContext(polite.WithOverride(ctx, polite.Override{NoWait: true}), http.MethodGet, url, nil)
	if err != nil {
		return time.Time{}, err
	}
	resp, err := client.Do(req)
	if e, ok := errors.AsType[*polite.Error](err); ok && !e.RetryAt.IsZero() {
		return e.RetryAt, nil // nothing was sent, so this is no failure of the job
	} else if err != nil {
		return time.Time{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return time.Time{}, errors.New(resp.Status) // for the queue's own retries
	}
	return time.Time{}, nil
}

// A job worker never blocks. Jobs that cannot go get times to come back, spread at the limit's pace.
func ExampleOverride_jobQueue() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()

	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Policy{Limits: []polite.Limit{{Max: 2, Window: time.Hour}}}}))
	for job := range 4 {
		switch at, err := work(context.Background(), client, server.URL); {
		case err != nil:
			log.Print(err)
		case at.IsZero():
			fmt.Println("job", job, "is done")
		default:
			fmt.Println("job", job, "comes back in", time.Until(at).Round(10*time.Minute))
		}
	}
	// Output:
	// job 0 is done
	// job 1 is done
	// job 2 comes back in 1h0m0s
	// job 3 comes back in 1h30m0s
}

func getWithFailover(ctx context.Context, client *http.Client, first, second string) (*http.Response, error) {
	get := func(ctx context.Context, url string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, err
		}
		return client.Do(req)
	}
	resp, err := get(polite.WithOverride(ctx, polite.Override{NoWait: true, Timeout: polite.Timeouts{Header: 5 * time.Second}}), first)
	if err == nil {
		if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode < 500 {
			return resp, nil
		}
		_ = resp.Body.Close()
	}
	return get(ctx, second)
}

// Calls go to a second host while the first is paused, down or out of room.
func ExampleOverride_failover() {
	first := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Println("the first host asks for a pause")
		w.Header().Set("Retry-After", "60")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer first.Close()
	second := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fmt.Println("the second host answers") }))
	defer second.Close()

	client := polite.Must(polite.NewClient(polite.Config{}))
	for range 2 {
		resp, err := getWithFailover(context.Background(), client, first.URL, second.URL)
		if err != nil {
			log.Print(err)
			return
		}
		_ = resp.Body.Close()
	}
	// Output:
	// the first host asks for a pause
	// the second host answers
	// the second host answers
}
