package filestore_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
	"github.com/polite/polite/internal/fleet"
)

// instantHost answers at once, and records nothing.
type instantHost struct{ header http.Header }

func (h instantHost) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: h.header.Clone(), Body: http.NoBody, Request: r}, nil
}

// timeCalls makes calls one after another, and returns how long each took.
func timeCalls(t *polite.Transport, calls, hosts int) (took []time.Duration) {
	for i := range calls {
		began := time.Now()
		polite.Must(call{Host: strconv.Itoa(i%hosts) + ".test"}.Do(context.Background(), t))
		took = append(took, time.Since(began))
	}
	return took
}

func report(b *testing.B, took []time.Duration) {
	slices.Sort(took)
	b.ReportMetric(float64(len(took))/b.Elapsed().Seconds(), "admissions/s")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
}

var highRate = polite.Policy{Rate: 1e6, Burst: 1000}

func BenchmarkAdmissions(b *testing.B) {
	noSlots, daily := highRate, highRate
	noSlots.Concurrency, daily.Limits = polite.Off, []polite.Limit{{Max: 1e9, Window: day}}
	quota := http.Header{"X-Ratelimit-Remaining": {"5000"}, "X-Ratelimit-Reset": {"3000"}}
	for _, c := range []struct {
		name   string
		policy polite.Policy
		hosts  int
		header http.Header
	}{
		{"OneHost", highRate, 1, nil},
		{"ManyHosts", highRate, 1000, nil},
		{"ConcurrencyOff", noSlots, 1, nil},
		{"DailyLimit", daily, 1, nil},
		{"DailyLimitAndQuota", daily, 1, quota},
	} {
		b.Run(c.name, func(b *testing.B) {
			t := polite.Must(polite.NewTransport(instantHost{c.header}, polite.Config{Default: c.policy, Store: open(b, newPath(b))}))
			b.ResetTimer()
			report(b, timeCalls(t, b.N, c.hosts))
		})
	}
}

// admit makes so many calls, and prints how long each took.
func admit(path, calls string) {
	t := polite.Must(polite.NewTransport(instantHost{}, polite.Config{Default: highRate, Store: polite.Must(filestore.Open(path))}))
	awaitSignal()
	for _, d := range timeCalls(t, polite.Must(strconv.Atoi(calls)), 1) {
		fmt.Println(d)
	}
}

// The time includes the start of the processes.
func BenchmarkFourProcesses(b *testing.B) {
	var took []time.Duration
	for _, line := range runTogether(b, 4, "admitter", newPath(b), strconv.Itoa(b.N/4+1)) {
		took = append(took, polite.Must(time.ParseDuration(line)))
	}
	report(b, took)
}

func BenchmarkOpen(b *testing.B) {
	for _, hosts := range []int{10, 100_000} {
		b.Run(strconv.Itoa(hosts), func(b *testing.B) {
			path := newPath(b)
			store := open(b, path)
			for i := range hosts {
				pause(b, store, "www.host-"+strconv.Itoa(i)+".test")
			}
			want(b, "closing", store.Close(), nil)
			for b.Loop() {
				want(b, "closing", polite.Must(filestore.Open(path)).Close(), nil)
			}
			b.ReportMetric(float64(size(path))/float64(hosts), "bytes/host")
		})
	}
}

// pause pauses a host for an hour.
func pause(t testing.TB, store *filestore.Store, host string) {
	t.Helper()
	r := store.Exchange(fleet.Request{Key: fleet.Key{Scope: fleet.Scope{Name: host}}, Pause: fleet.Pause{For: time.Hour, Cause: "throttled"}, News: true})
	if r.Down() {
		t.Fatal(r.Err)
	}
}
