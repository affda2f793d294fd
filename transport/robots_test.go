package transport_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

var noPrivate = robotsFile("Disallow: /private")

// robotsFile is a robots.txt with one group, for everyone.
func robotsFile(lines string) Reply { return OK.With("User-agent: *\n" + lines) }

// obeying turns Robots on in p.
func obeying(p polite.Policy) polite.Policy {
	p.Robots, p.UserAgent = polite.On, BotAgent
	return p
}

// withRobots serves every page, and for robots.txt the replies in turn, the last one from then on.
func withRobots(replies ...Reply) func(Hit) Reply {
	fetches := 0
	return func(h Hit) Reply {
		if h.Path != RobotsPath {
			return OK
		}
		fetches++
		return replies[min(fetches, len(replies))-1]
	}
}

func TestRobotsIsOffByDefault(t *testing.T) {
	Play(t, polite.Policy{UserAgent: BotAgent}, withRobots(noPrivate), func(r *Rig) {
		r.WantStatus(r.Get(Site+"/private"), 200)
		r.WantPaths("/private")
	})
}

func TestRobotsNeedsAUserAgent(t *testing.T) {
	on := polite.Policy{Robots: polite.On}
	for name, cfg := range map[string]polite.Config{
		"default": {Default: on},
		"host":    {Hosts: map[string]polite.Policy{"site.test": on}},
		"preset":  {Default: polite.Crawler("")},
	} {
		if _, err := polite.NewTransport(nil, cfg); err == nil || !strings.Contains(err.Error(), "UserAgent") {
			t.Errorf("%s: got %v, want an error that asks for a UserAgent", name, err)
		}
	}
	inherited := polite.Config{Default: polite.Policy{UserAgent: BotAgent}, Hosts: map[string]polite.Policy{"site.test": on}}
	PlayConfig(t, inherited, withRobots(noPrivate), func(r *Rig) { r.WantDisallowed(Site + "/private") })
}

func TestDisallowedURLIsNeverSent(t *testing.T) {
	file := robotsFile("Disallow: /\n\nUser-agent: mybot\nDisallow: /private\nDisallow: /*?key=")
	Play(t, obeying(polite.Policy{}), withRobots(file), func(r *Rig) {
		for range 10 { // enough to open the breaker, if these were failures
			r.WantDisallowed(Site + "/private/a")
		}
		r.WantDisallowed(Site + "/a?key=1")
		r.WantStatus(r.Get(Site+"/a"), 200)
		r.WantPaths(RobotsPath, "/a")
		r.WantArrivals(0, 0)
	})
}

func TestRedirectToADisallowedURLIsNotFollowed(t *testing.T) {
	Play(t, obeying(polite.Policy{}), Script(noPrivate, Status(302, "Location", "/private")), func(r *Rig) {
		r.WantDisallowed(Site + "/a")
		r.WantPaths(RobotsPath, "/a")
	})
}

func TestRobotsFetchCarriesNothingOfTheCall(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(noPrivate), func(r *Rig) {
		req := r.Request(r.Context(), http.MethodPost, "http://me:secret@site.test/a", strings.NewReader("secret"))
		req.Header.Set("Cookie", "secret")
		r.WantStatus(r.Do(req), 200)
		h := r.Hits()[0]
		if h.Method != http.MethodGet || h.Body != "" || h.Header.Get("User-Agent") != BotAgent || len(h.Header) != 1 {
			r.Fatalf("got %+v, want a GET with only the User-Agent", h)
		}
	})
}

func TestRobotsIsFetchedOnceHoweverManyCallsWait(t *testing.T) {
	for _, concurrency := range []int{1, 100} {
		Play(t, obeying(polite.Policy{Concurrency: concurrency}), withRobots(noPrivate.After(Sec)), func(r *Rig) {
			if lost := r.Job(50, 200); lost != 0 {
				r.Fatalf("%d calls were lost", lost)
			}
			r.WantRobotsFetches(1)
			r.WantBetween("the first page", r.Arrivals()[1], Sec, Sec)
		})
	}
}

func TestEachOriginHasItsOwnRobots(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(noPrivate, Status(404)), func(r *Rig) {
		for _, same := range []string{Site, "http://SITE.test", Site + ":80"} {
			r.WantDisallowed(same + "/private")
		}
		r.WantRobotsFetches(1)
		for _, other := range []string{"https://site.test", Site + ":8080", "http://www.site.test"} {
			r.WantStatus(r.Get(other+"/private"), 200)
		}
		r.WantRobotsFetches(4)
	})
}

func TestRobotsFetchKeepsToTheHostsLimits(t *testing.T) {
	Play(t, obeying(polite.Policy{Rate: 1}), withRobots(noPrivate), func(r *Rig) {
		r.Job(2, 2)
		r.WantArrivals(0, Sec, 2*Sec)
	})
}

func TestRobotsFetchOutlivesTheCallThatBeganIt(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(noPrivate.After(5*Sec)), func(r *Rig) {
		ctx, cancel := context.WithCancel(r.Context())
		first, second := r.Start(ctx, Site+"/a"), r.Start(r.Context(), Site+"/b")
		time.Sleep(Sec)
		cancel()
		a := first()
		r.WantError(a, context.Canceled)
		r.WantBetween("the cancelled call", a.Elapsed, Sec, Sec)
		r.WantStatus(second(), 200)
		r.WantPaths(RobotsPath, "/b")
		r.WantArrivals(0, 5*Sec)
	})
}

func TestRobotsFetchIgnoresTheDeadlineOfTheCallThatBeganIt(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(noPrivate.After(5*Sec)), func(r *Rig) {
		ctx, cancel := context.WithTimeout(r.Context(), Sec)
		defer cancel()
		first := r.Start(ctx, Site)
		r.WantDisallowed(Site + "/private")
		r.WantError(first(), context.DeadlineExceeded)
		r.WantRobotsFetches(1)
	})
}

func TestRobotsFetchThatAllAbandonIsNoOutage(t *testing.T) {
	Play(t, obeying(polite.Policy{Concurrency: 1}), withRobots(noPrivate.After(5*Sec)), func(r *Rig) {
		r.WantError(r.GetWithin(Sec), context.DeadlineExceeded)
		r.WantStatus(r.Get(Site+"/a"), 200)
		r.WantDisallowed(Site + "/private")
	})
}

func TestRobotsFollowsFiveRedirects(t *testing.T) {
	// The hops go back and forth between two hosts, each with a single slot.
	hops := func(n int) func(Hit) Reply {
		return func(h Hit) Reply {
			if h.N <= n {
				to := []string{"/hop", "http://cdn.test/hop", "hop", Site + "/hop"}[h.N%4]
				return Status(301, "Location", fmt.Sprint(to, h.N)).With("moved")
			}
			return noPrivate
		}
	}
	p := obeying(polite.Policy{Concurrency: 1})
	Play(t, p, hops(5), func(r *Rig) {
		r.WantDisallowed(Site + "/private")
		r.WantPaths(RobotsPath, "/hop1", "/hop2", "/hop3", "/hop4", "/hop5")
	})
	Play(t, p, hops(6), func(r *Rig) {
		r.WantStatus(r.Get(Site+"/private"), 200)
		r.WantPaths(RobotsPath, "/hop1", "/hop2", "/hop3", "/hop4", "/hop5", "/private")
	})
}

func TestRobotsRedirectKeepsToTheLimitsOfItsHost(t *testing.T) {
	cfg := polite.Config{Hosts: map[string]polite.Policy{"site.test": obeying(polite.Policy{}), "cdn.test": {Rate: 0.1}}}
	PlayConfig(t, cfg, Script(OK, Status(302, "Location", "http://cdn.test/file"), noPrivate), func(r *Rig) {
		r.Get("http://cdn.test/a")
		r.WantDisallowed(Site + "/private")
		r.WantArrivals(0, 0, 10*Sec)
	})
}

func TestRobotsRedirectThatLeadsNowhereAllowsAll(t *testing.T) {
	for _, redirect := range []Reply{Status(302), Status(302, "Location", RobotsPath)} {
		Play(t, obeying(polite.Policy{}), withRobots(redirect), func(r *Rig) {
			r.WantStatus(r.Get(Site+"/a"), 200)
		})
	}
}

func TestRobotsIsKeptForADay(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(noPrivate, robotsFile("Disallow: /new")), func(r *Rig) {
		r.WantDisallowed(Site + "/private")
		time.Sleep(Day - Sec)
		r.WantStatus(r.Get("http://site.test/new"), 200)
		r.WantRobotsFetches(1)
		time.Sleep(2 * Sec)
		r.WantDisallowed(Site + "/new")
		r.WantStatus(r.Get(Site+"/private"), 200)
		r.WantRobotsFetches(2)
	})
}

// endlessRobots is a file whose rule at the 512 KiB mark reads "Disallow: /" if it is cut there.
type endlessRobots struct{ read int }

func (e *endlessRobots) Read(p []byte) (int, error) {
	const head, cut = "User-agent: *\nDisallow: /private\n", "\nDisallow: /"
	text := head + strings.Repeat("#", 512<<10-len(head)-len(cut)) + cut + "late\n"
	n := copy(p, text[e.read%len(text):])
	e.read += n
	return n, nil
}

func TestRobotsIsReadUpTo512KiB(t *testing.T) {
	file := &endlessRobots{}
	Play(t, polite.Policy{}, Always(OK), func(r *Rig) {
		r.Client = polite.Must(polite.NewTransport(BaseFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := r.RoundTrip(req)
			if req.URL.Path == RobotsPath {
				resp.Body, resp.ContentLength = io.NopCloser(file), -1
			}
			return resp, err
		}), polite.Config{Default: obeying(polite.Policy{Concurrency: 1})})).Client()
		r.WantDisallowed(Site + "/private")
		r.WantStatus(r.Get(Site+"/late"), 200)
		if file.read > 512<<10+1 { // the one byte shows that the last line is cut
			r.Fatalf("%d bytes were read", file.read)
		}
	})
}

func TestCrawlDelayOnlyLowersTheRate(t *testing.T) {
	for _, c := range []struct {
		policy polite.Policy
		lines  string
		gap    time.Duration
	}{
		{polite.Policy{}, "Crawl-delay: 2.5", 2500 * Ms},
		{polite.Policy{Rate: 10, Burst: 5}, "Crawl-delay: 5", 5 * Sec},
		{polite.Policy{Rate: 10}, "Request-rate: 6/1m", 10 * Sec},
		{polite.Policy{Rate: 0.5}, "Crawl-delay: 0.1", 2 * Sec},
		{polite.Policy{Rate: 0.5}, "Request-rate: 100/1", 2 * Sec},
		{polite.Policy{Rate: 0.5}, "Crawl-delay: 0", 2 * Sec},
		{polite.Policy{MaxPause: time.Minute}, "Crawl-delay: 99999999999999", time.Minute},
	} {
		t.Run(c.lines, func(t *testing.T) {
			Play(t, obeying(c.policy), withRobots(robotsFile(c.lines)), func(r *Rig) {
				if lost := r.Job(4, 8); lost != 0 {
					r.Fatalf("%d calls were lost", lost)
				}
				pages := r.Arrivals()[1:]
				for i := 1; i < len(pages); i++ {
					r.WantBetween("gap", pages[i]-pages[i-1], c.gap-Ms, c.gap+Ms)
				}
			})
		})
	}
}

func TestCrawlDelayEndsWithTheFileThatAskedForIt(t *testing.T) {
	Play(t, obeying(polite.Policy{Rate: 1}), withRobots(robotsFile("Crawl-delay: 30"), noPrivate), func(r *Rig) {
		r.Job(1, 2)
		time.Sleep(Day + time.Minute)
		began := time.Now()
		r.Job(1, 10)
		r.WantBetween("ten calls", time.Since(began), 10*Sec, 40*Sec)
	})
}

func TestRealRobotsFilesAreObeyed(t *testing.T) {
	for _, file := range []string{
		"\uFEFFUser-agent: *\rDisallow: /private\r",
		"<html><pre>\nUser-agent: *\n\xFF?\nDisalow /private\n</pre></html>",
		"\xFF\xFE" + strings.Join(strings.Split(noPrivate.Body, ""), "\x00") + "\x00",
	} {
		Play(t, obeying(polite.Policy{}), withRobots(OK.With(file)), func(r *Rig) {
			r.WantDisallowed(Site + "/private")
			r.WantStatus(r.Get(Site+"/a"), 200)
		})
	}
}

func TestCrawlerPresetGoesSlowlyAndObeysRobots(t *testing.T) {
	Play(t, polite.Crawler(BotAgent), Script(noPrivate, OK.After(10*Sec)), func(r *Rig) {
		r.WantDisallowed(Site + "/private")
		if lost := r.Job(10, 30); lost != 0 {
			r.Fatalf("%d calls were lost", lost)
		}
		r.WantGapsOf(Sec)
		_, peak := r.Open()
		if agent := r.Hits()[1].Header.Get("User-Agent"); peak != 3 || agent != BotAgent {
			r.Fatalf("%d in flight as %q", peak, agent)
		}
	})
}

func TestCrawlerPresetNoticesABan(t *testing.T) {
	Play(t, polite.Crawler(BotAgent), Script(noPrivate, Status(403)), func(r *Rig) {
		for range 10 {
			r.WantStatus(r.Get(Site), 403)
		}
		r.WantRefusal(r.Get(Site), polite.ErrBlocked)
	})
}
