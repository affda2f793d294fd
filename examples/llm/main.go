// Llm shows a batch and an interactive caller that share one token budget, against a local mock of an LLM API.
//
//	go run ./examples/llm
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/polite/polite"
)

const (
	tokensPerSecond = 10_000
	batchSize       = 60
)

var plan = polite.Policy{Limits: []polite.Limit{
	{Max: 500, Window: time.Minute},
	// A bucket frees tokens steadily, so whoever is first in line soon has its turn.
	// It is smaller than the server's, which leaves room for delays on the way.
	{Name: "tokens", Max: tokensPerSecond, Window: time.Second, Burst: 3000, Unit: "tokens"},
}}

func main() {
	fmt.Printf("A user asks a question while a batch of %d calls waits for a budget of %d tokens a second.\n\n", batchSize, tokensPerSecond)
	for _, priority := range []int{0, -1} {
		api := new(mock)
		server := httptest.NewServer(api)
		question, batch, err := run(polite.Must(polite.NewClient(polite.Config{Default: plan})), server.URL, priority)
		server.Close()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("batch at priority %2d: the user waited %.1fs, the batch took %.1fs, and the server refused %d\n",
			priority, question.Seconds(), batch.Seconds(), api.refused)
	}
}

// run starts a batch at the given priority, asks a question soon after, and returns how long each took.
func run(client *http.Client, url string, priority int) (question, batch time.Duration, err error) {
	began := time.Now()
	background := polite.WithOverride(context.Background(), polite.Override{Priority: priority})
	errs := make([]error, batchSize)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = complete(background, client, url, request{strings.Repeat("Sum up. ", 100), 800}) })
	}

	time.Sleep(300 * time.Millisecond)
	asked := time.Now()
	err = complete(context.Background(), client, url, request{"What is a token bucket?", 200})
	question = time.Since(asked)

	wg.Wait()
	return question, time.Since(began), errors.Join(append(errs, err)...)
}

type request struct {
	Prompt    string `json:"prompt"`
	MaxTokens int64  `json:"max_tokens"`
}

// mostTokens is what the request costs if the answer is as long as it may be.
func (r request) mostTokens() int64 { return int64(len(r.Prompt)/4) + r.MaxTokens }

type answer struct {
	TotalTokens int64 `json:"total_tokens"`
}

// complete reserves the most that r can cost, and gives back what the answer did not use.
func complete(ctx context.Context, client *http.Client, url string, r request) error {
	ctx, settle := polite.WithCost(ctx, polite.Cost{"tokens": r.mostTokens()})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(polite.Must(json.Marshal(r))))
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the API answered %s", resp.Status)
	}
	var a answer
	if err := json.NewDecoder(resp.Body).Decode(&a); err != nil {
		return err
	}
	settle(polite.Cost{"tokens": a.TotalTokens})
	return nil
}
