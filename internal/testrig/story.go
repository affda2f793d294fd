package testrig

import (
	"runtime"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testserver"
)

// ServedRate returns the requests a second that were served between two times.
func (r *Rig) ServedRate(from, to time.Duration) float64 {
	n := 0
	for _, h := range r.Hits() {
		if from <= h.At && h.At < to && h.Reply.Status == 200 {
			n++
		}
	}
	return float64(n) / (to - from).Seconds()
}

// SitOutBan checks that the host is blocked for d, and sleeps until it is not.
func (r *Rig) SitOutBan(d time.Duration) {
	r.Helper()
	e := r.WantRefusal(r.Get(Site), polite.ErrBlocked)
	r.WantBetween("RetryAt", time.Until(e.RetryAt), d, d+Sec)
	time.Sleep(time.Until(e.RetryAt))
}

// What the stories about crawlers share.
const (
	BotAgent   = "mybot/1.0 (+https://example.com/bot)"
	RobotsPath = "/robots.txt"
	Day        = 24 * time.Hour
)

// Hosts is the type of [polite.Config.Hosts].
type Hosts = map[string]polite.Policy

// ByToken is a SplitBy that tells the tenants of [Rig.GetAs] apart.
var ByToken = []string{"authorization"}

// GetAs makes a call with a credential.
func (r *Rig) GetAs(tenant, url string) Answer {
	req := r.Request(r.Context(), "GET", url, nil)
	req.Header.Set("Authorization", tenant)
	return r.Do(req)
}

// StatsOf returns the first of the host's entries in Stats, or ends the test.
func (r *Rig) StatsOf(host string) polite.HostStats {
	r.Helper()
	for _, h := range r.Transport.Stats().Hosts {
		if h.Host == host {
			return h
		}
	}
	r.Fatalf("no stats for %s", host)
	return polite.HostStats{}
}

// Outage answers 503 from one time to another.
func Outage(from, to time.Duration) testserver.Handler {
	return func(h Hit) Reply {
		if from <= h.At && h.At < to {
			return Status(503).After(RTT)
		}
		return OK.After(RTT)
	}
}

// HeapInUse collects the garbage and returns the bytes that remain.
func HeapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// Update replaces the policies. It may be called from any goroutine.
func (r *Rig) Update(def polite.Policy, rules Hosts) {
	r.Helper()
	if err := r.Transport.Update(def, rules); err != nil {
		r.Error(err)
	}
}
