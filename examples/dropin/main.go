// Dropin shows that a polite client is an ordinary *http.Client. It calls a
// local server of its own, twice a second.
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/polite/polite"
)

func main() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()

	client := polite.Must(polite.NewClient(polite.Config{Default: polite.Policy{Rate: 2, Concurrency: 3}}))
	start := time.Now()
	for range 5 {
		resp := polite.Must(client.Get(server.URL)) // a real program handles the error
		_ = resp.Body.Close()
		fmt.Printf("%s after %.1fs\n", resp.Status, time.Since(start).Seconds())
	}
}
