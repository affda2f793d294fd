package transport

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/polite/polite/breaker"
	"github.com/polite/polite/internal/admit"
	"github.com/polite/polite/internal/hostgate"
)

// A queueState is what one host's state holds for one queue.
type queueState struct {
	host    hostgate.Host
	breaker breaker.Breaker
	spared  atomic.Pointer[admit.Queue] // where the calls wait that an open breaker does not cover; made on first use

	cutsBodies atomic.Bool             // the latest body that was judged was cut
	observe    atomic.Pointer[Observe] // hears what bodies do to the breaker after their calls
	delayedFor atomic.Pointer[sample]  // a request to the site whose Crawl-delay is in force
}

func (s *queueState) configure(q *queue, observe *Observe) {
	s.observe.Store(observe)
	s.breaker.Configure(q.breaker)
	s.host.Configure(q.limits)
}

// line returns the queue for the calls that b guards.
func (s *queueState) line(b *breaker.Breaker) *admit.Queue {
	if b == &s.breaker {
		return &s.host.Queue
	}
	if s.spared.Load() == nil {
		s.spared.CompareAndSwap(nil, s.host.NewQueue())
	}
	return s.spared.Load()
}

// recall has all waiting calls find their queue again.
func (s *queueState) recall() {
	s.host.Queue.Recall()
	s.recallSpared()
}

func (s *queueState) recallSpared() {
	if q := s.spared.Load(); q != nil {
		q.Recall()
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
