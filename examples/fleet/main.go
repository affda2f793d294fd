// Fleet shows several workers under one limit. Each has a client, a Redis
// connection and a store of its own, as separate processes would.
//
//	go run ./examples/fleet                         # on an embedded miniredis
//	go run ./examples/fleet -redis 127.0.0.1:6379
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/polite/polite"
	"github.com/polite/polite/redisstore"
)

const (
	workers = 4
	rate    = 20
)

func main() {
	addr := flag.String("redis", "", "`ADDR` of a Redis server, such as 127.0.0.1:6379; by default an embedded one")
	flag.Parse()
	if err := run(os.Stdout, *addr, 3*time.Second); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, addr string, length time.Duration) error {
	if addr == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer embedded.Close()
		addr = embedded.Addr()
	}

	alone, shared := make([]polite.Config, workers), make([]polite.Config, workers)
	for i := range workers {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		defer func() { _ = rdb.Close() }()
		if err := rdb.Ping(context.Background()).Err(); err != nil {
			return fmt.Errorf("no Redis at %s: start one, or leave out -redis: %w", addr, err)
		}
		alone[i] = polite.Config{Default: polite.Policy{Rate: rate}}
		shared[i] = alone[i]
		shared[i].Store = redisstore.New(rdb, redisstore.Options{}) // the one added line
	}

	_, err := fmt.Fprintf(out, "%d workers, each with Rate %d, call one local site for %v.\n\n", workers, rate, length)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(out, "each alone:    ", measure(alone, length)); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, "through Redis: ", measure(shared, length))
	return err
}

// measure has a worker for each config call a new site, and says what that saw.
func measure(configs []polite.Config, length time.Duration) string {
	var seen atomic.Int64
	site := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { seen.Add(1) }))
	defer site.Close()

	served := make([]int, len(configs))
	began := time.Now()
	var wg sync.WaitGroup
	for i, cfg := range configs {
		client := polite.Must(polite.NewClient(cfg))
		wg.Go(func() {
			for time.Since(began) < length {
				resp, err := client.Get(site.URL)
				if err != nil {
					log.Print(err)
					return
				}
				resp.Body.Close()
				served[i]++
			}
		})
	}
	wg.Wait()
	return fmt.Sprintf("the site saw %2.0f requests a second; by worker %v", float64(seen.Load())/time.Since(began).Seconds(), served)
}
