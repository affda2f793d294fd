package transport

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/hostgate"
	"github.com/polite/polite/internal/parts"
)

// A queueState is what one host's state holds for one queue.
type queueState struct {
	host    hostgate.Host
	breaker breaker.Breaker
	lanes   atomic.Pointer[lanes] // made on first use
	queue   atomic.Pointer[queue] // whose settings it has

	cutsBodies atomic.Bool            // the latest body that was judged was cut
	delayedFor atomic.Pointer[sample] // a request to the site whose Crawl-delay is in force
}

func (s *queueState) configure(q *queue) {
	was := s.queue.Swap(q)
	s.breaker.Configure(q.breaker)
	s.host.Configure(q.limits)
	if set := s.knownParts(); set != nil {
		set.Configure(q.limits)
		if was.limits.InferScope && !q.limits.InferScope {
			s.host.Inherit(set.LongestPause(), hostgate.Debt{})
		}
	}
}

func (s *queueState) makeLanes() *lanes {
	if s.lanes.Load() == nil {
		s.lanes.CompareAndSwap(nil, new(lanes))
	}
	return s.lanes.Load()
}

// lane returns the lane for a key, which the caller must release, or nil if the host's own queue will do.
func (s *queueState) lane(key laneKey, c *call) *lane {
	if key.limits == nil && key.breaker == &s.breaker && key.parts == (parts.Plan{}) {
		return nil
	}
	return s.makeLanes().acquire(key, s, c)
}

// recall has all waiting calls find their queue again.
func (s *queueState) recall() {
	s.host.Queue.Recall()
	if ls := s.lanes.Load(); ls != nil {
		ls.recall(nil)
	}
}

// recallSpared is recall for the calls that an open breaker did not cover.
func (s *queueState) recallSpared() {
	if ls := s.lanes.Load(); ls != nil {
		ls.recall(&s.breaker)
	}
}

func (s *queueState) dropIdleLanes(t *table) {
	if ls := s.lanes.Load(); ls != nil {
		ls.dropIdle(t)
	}
}

// setCrawlDelay keeps attempts as far apart as the robots.txt of req's host asks. In a group the longest counts.
func (s *queueState) setCrawlDelay(delay time.Duration, host string, req *http.Request) {
	if s.host.Space(delay, host) {
		s.delayedFor.Store(new(newSample(host, host, req)))
	}
}

// reviewCrawlDelay ends the Crawl-delay unless, in epoch e, the site that asked
// for it still has a Robots layer and still belongs to the state with the given key.
func (s *queueState) reviewCrawlDelay(key string, e *epoch) {
	site := s.delayedFor.Load()
	if site == nil {
		return
	}
	if route := e.routing.route(site.host, site.request()); route != nil && (route.crawlDelayed == nil || route.scope.name(site.host) != scopeOf(key)) {
		s.host.Space(0, site.host)
	}
}
