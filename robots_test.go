package polite_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/polite/polite"
)

const (
	botAgent   = "mybot/1.0 (+https://example.com/bot)"
	robotsPath = "/robots.txt"
	day        = 24 * time.Hour
)

var noPrivate = robotsFile("Disallow: /private")

// robotsFile is a robots.txt with one group, for everyone.
func robotsFile(lines string) reply { return ok.With("User-agent: *\n" + lines) }

// obeying turns Robots on in p.
func obeying(p polite.Policy) polite.Policy {
	p.Robots, p.UserAgent = polite.On, botAgent
	return p
}

// withRobots serves every page, and for robots.txt the replies in turn, the last one from then on.
func withRobots(replies ...reply) func(hit) reply {
	fetches := 0
	return func(h hit) reply {
		if h.Path != robotsPath {
			return ok
		}
		fetches++
		return replies[min(fetches, len(replies))-1]
	}
}

func (r *rig) wantRobotsFetches(want int) {
	r.Helper()
	if got := strings.Count(strings.Join(r.paths(), " "), robotsPath); got != want {
		r.Fatalf("robots.txt was fetched %d times, want %d", got, want)
	}
}

// wantDisallowed checks that the site's rules bar the URL, so that there is no point in coming back.
func (r *rig) wantDisallowed(url string) {
	r.Helper()
	if e := r.wantError(r.get(url), polite.ErrDisallowed); !e.RetryAt.IsZero() || e.RetryableError() {
		r.Fatalf("%v: RetryAt %v, retryable %v; want a final answer", e, e.RetryAt, e.RetryableError())
	}
}

func TestRobotsIsOffByDefault(t *testing.T) {
	play(t, polite.Policy{UserAgent: botAgent}, withRobots(noPrivate), func(r *rig) {
		r.wantStatus(r.get(site+"/private"), 200)
		r.wantPaths("/private")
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
	inherited := polite.Config{Default: polite.Policy{UserAgent: botAgent}, Hosts: map[string]polite.Policy{"site.test": on}}
	playConfig(t, inherited, withRobots(noPrivate), func(r *rig) { r.wantDisallowed(site + "/private") })
}

func TestDisallowedURLIsNeverSent(t *testing.T) {
	file := robotsFile("Disallow: /\n\nUser-agent: mybot\nDisallow: /private\nDisallow: /*?key=")
	play(t, obeying(polite.Policy{}), withRobots(file), func(r *rig) {
		for range 10 { // enough to open the breaker, if these were failures
			r.wantDisallowed(site + "/private/a")
		}
		r.wantDisallowed(site + "/a?key=1")
		r.wantStatus(r.get(site+"/a"), 200)
		r.wantPaths(robotsPath, "/a")
		r.wantArrivals(0, 0)
	})
}

func TestRedirectToADisallowedURLIsNotFollowed(t *testing.T) {
	play(t, obeying(polite.Policy{}), script(noPrivate, status(302, "Location", "/private")), func(r *rig) {
		r.wantDisallowed(site + "/a")
		r.wantPaths(robotsPath, "/a")
	})
}

func TestRobotsFetchCarriesNothingOfTheCall(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(noPrivate), func(r *rig) {
		req := r.request(r.Context(), http.MethodPost, "http://me:secret@site.test/a", strings.NewReader("secret"))
		req.Header.Set("Cookie", "secret")
		r.wantStatus(r.do(req), 200)
		h := r.Hits()[0]
		if h.Method != http.MethodGet || h.Body != "" || h.Header.Get("User-Agent") != botAgent || len(h.Header) != 1 {
			r.Fatalf("got %+v, want a GET with only the User-Agent", h)
		}
	})
}

func TestRobotsIsFetchedOnceHoweverManyCallsWait(t *testing.T) {
	for _, concurrency := range []int{1, 100} {
		play(t, obeying(polite.Policy{Concurrency: concurrency}), withRobots(noPrivate.After(sec)), func(r *rig) {
			if lost := r.job(50, 200); lost != 0 {
				r.Fatalf("%d calls were lost", lost)
			}
			r.wantRobotsFetches(1)
			r.wantBetween("the first page", r.arrivals()[1], sec, sec)
		})
	}
}

func TestEachOriginHasItsOwnRobots(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(noPrivate, status(404)), func(r *rig) {
		for _, same := range []string{site, "http://SITE.test", site + ":80"} {
			r.wantDisallowed(same + "/private")
		}
		r.wantRobotsFetches(1)
		for _, other := range []string{"https://site.test", site + ":8080", "http://www.site.test"} {
			r.wantStatus(r.get(other+"/private"), 200)
		}
		r.wantRobotsFetches(4)
	})
}

func TestRobotsFetchKeepsToTheHostsLimits(t *testing.T) {
	play(t, obeying(polite.Policy{Rate: 1}), withRobots(noPrivate), func(r *rig) {
		r.job(2, 2)
		r.wantArrivals(0, sec, 2*sec)
	})
}

func TestRobotsFetchOutlivesTheCallThatBeganIt(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(noPrivate.After(5*sec)), func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		first, second := r.start(ctx, site+"/a"), r.start(r.Context(), site+"/b")
		time.Sleep(sec)
		cancel()
		a := first()
		r.wantError(a, context.Canceled)
		r.wantBetween("the cancelled call", a.elapsed, sec, sec)
		r.wantStatus(second(), 200)
		r.wantPaths(robotsPath, "/b")
		r.wantArrivals(0, 5*sec)
	})
}

func TestRobotsFetchIgnoresTheDeadlineOfTheCallThatBeganIt(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(noPrivate.After(5*sec)), func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), sec)
		defer cancel()
		first := r.start(ctx, site)
		r.wantDisallowed(site + "/private")
		r.wantError(first(), context.DeadlineExceeded)
		r.wantRobotsFetches(1)
	})
}

func TestRobotsFetchThatAllAbandonIsNoOutage(t *testing.T) {
	play(t, obeying(polite.Policy{Concurrency: 1}), withRobots(noPrivate.After(5*sec)), func(r *rig) {
		r.wantError(r.getWithin(sec), context.DeadlineExceeded)
		r.wantStatus(r.get(site+"/a"), 200)
		r.wantDisallowed(site + "/private")
	})
}

func TestRobotsFollowsFiveRedirects(t *testing.T) {
	// The hops go back and forth between two hosts, each with a single slot.
	hops := func(n int) func(hit) reply {
		return func(h hit) reply {
			if h.N <= n {
				to := []string{"/hop", "http://cdn.test/hop", "hop", site + "/hop"}[h.N%4]
				return status(301, "Location", fmt.Sprint(to, h.N)).With("moved")
			}
			return noPrivate
		}
	}
	p := obeying(polite.Policy{Concurrency: 1})
	play(t, p, hops(5), func(r *rig) {
		r.wantDisallowed(site + "/private")
		r.wantPaths(robotsPath, "/hop1", "/hop2", "/hop3", "/hop4", "/hop5")
	})
	play(t, p, hops(6), func(r *rig) {
		r.wantStatus(r.get(site+"/private"), 200)
		r.wantPaths(robotsPath, "/hop1", "/hop2", "/hop3", "/hop4", "/hop5", "/private")
	})
}

func TestRobotsRedirectKeepsToTheLimitsOfItsHost(t *testing.T) {
	cfg := polite.Config{Hosts: map[string]polite.Policy{"site.test": obeying(polite.Policy{}), "cdn.test": {Rate: 0.1}}}
	playConfig(t, cfg, script(ok, status(302, "Location", "http://cdn.test/file"), noPrivate), func(r *rig) {
		r.get("http://cdn.test/a")
		r.wantDisallowed(site + "/private")
		r.wantArrivals(0, 0, 10*sec)
	})
}

func TestRobotsRedirectThatLeadsNowhereAllowsAll(t *testing.T) {
	for _, redirect := range []reply{status(302), status(302, "Location", robotsPath)} {
		play(t, obeying(polite.Policy{}), withRobots(redirect), func(r *rig) {
			r.wantStatus(r.get(site+"/a"), 200)
		})
	}
}

func TestRobotsIsKeptForADay(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(noPrivate, robotsFile("Disallow: /new")), func(r *rig) {
		r.wantDisallowed(site + "/private")
		time.Sleep(day - sec)
		r.wantStatus(r.get("http://site.test/new"), 200)
		r.wantRobotsFetches(1)
		time.Sleep(2 * sec)
		r.wantDisallowed(site + "/new")
		r.wantStatus(r.get(site+"/private"), 200)
		r.wantRobotsFetches(2)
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
	play(t, polite.Policy{}, always(ok), func(r *rig) {
		r.client = polite.Must(polite.NewTransport(baseFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := r.RoundTrip(req)
			if req.URL.Path == robotsPath {
				resp.Body, resp.ContentLength = io.NopCloser(file), -1
			}
			return resp, err
		}), polite.Config{Default: obeying(polite.Policy{Concurrency: 1})})).Client()
		r.wantDisallowed(site + "/private")
		r.wantStatus(r.get(site+"/late"), 200)
		if file.read > 512<<10+1 { // the one byte shows that the last line is cut
			r.Fatalf("%d bytes were read", file.read)
		}
	})
}

func TestMissingRobotsAllowsAll(t *testing.T) {
	for _, code := range []int{400, 401, 403, 404, 410} {
		play(t, obeying(polite.Policy{}), withRobots(status(code).With(noPrivate.Body)), func(r *rig) {
			r.wantStatus(r.get(site+"/private"), 200)
			time.Sleep(day - sec)
			r.wantStatus(r.get(site+"/private"), 200)
			r.wantRobotsFetches(1)
		})
	}
}

var robotsOutages = map[string]reply{"500": status(500), "503": status(503), "429": status(429), "reset": {Err: errReset}}

func TestUnreachableRobotsDisallowsForAMinute(t *testing.T) {
	for name, outage := range robotsOutages {
		t.Run(name, func(t *testing.T) {
			play(t, obeying(polite.Policy{Retry: once}), withRobots(outage, noPrivate), func(r *rig) {
				e := r.wantRefusal(r.get(site+"/a"), polite.ErrDisallowed)
				r.wantBetween("RetryAt", time.Until(e.RetryAt), time.Minute, time.Minute)
				if !strings.Contains(e.Error(), name) {
					r.Fatalf("%q does not name the cause", e)
				}
				time.Sleep(59 * sec)
				r.wantRefusal(r.get(site+"/a"), polite.ErrDisallowed)
				time.Sleep(sec)
				r.wantStatus(r.get(site+"/a"), 200)
				r.wantPaths(robotsPath, robotsPath, "/a")
			})
		})
	}
}

func TestUnreachableRobotsKeepsTheLastGoodCopy(t *testing.T) {
	for name, outage := range robotsOutages {
		t.Run(name, func(t *testing.T) {
			play(t, obeying(polite.Policy{Retry: once}), withRobots(noPrivate, outage, status(404)), func(r *rig) {
				r.wantDisallowed(site + "/private")
				time.Sleep(day + sec)
				r.wantDisallowed(site + "/private")
				r.wantStatus(r.get(site+"/a"), 200)
				r.wantRobotsFetches(2)
				time.Sleep(time.Minute)
				r.wantStatus(r.get(site+"/private"), 200)
			})
		})
	}
}

func TestThrottledRobotsFetchPausesTheHost(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(status(429, "Retry-After", "600"), noPrivate), func(r *rig) {
		for range 2 { // at most: the minute, and then the rest of the pause
			if a := r.get(site + "/a"); a.err != nil {
				time.Sleep(time.Until(r.wantRefusal(a).RetryAt))
			}
		}
		r.wantStatus(r.get(site+"/a"), 200)
		r.wantBetween("the second fetch", r.arrivals()[1], 600*sec, 700*sec)
	})
}

func TestRobotsThatBreaksOffIsUnreachable(t *testing.T) {
	play(t, polite.Policy{}, always(ok), func(r *rig) {
		r.client = polite.Must(polite.NewTransport(baseFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := r.RoundTrip(req)
			resp.Body = io.NopCloser(io.MultiReader(strings.NewReader("User-agent: *\n"), iotest.ErrReader(errReset)))
			return resp, err
		}), polite.Config{Default: obeying(polite.Policy{})})).Client()
		r.wantRefusal(r.get(site+"/private"), polite.ErrDisallowed)
		r.wantPaths(robotsPath)
	})
}

func TestCrawlDelayOnlyLowersTheRate(t *testing.T) {
	for _, c := range []struct {
		policy polite.Policy
		lines  string
		gap    time.Duration
	}{
		{polite.Policy{}, "Crawl-delay: 2.5", 2500 * ms},
		{polite.Policy{Rate: 10, Burst: 5}, "Crawl-delay: 5", 5 * sec},
		{polite.Policy{Rate: 10}, "Request-rate: 6/1m", 10 * sec},
		{polite.Policy{Rate: 0.5}, "Crawl-delay: 0.1", 2 * sec},
		{polite.Policy{Rate: 0.5}, "Request-rate: 100/1", 2 * sec},
		{polite.Policy{Rate: 0.5}, "Crawl-delay: 0", 2 * sec},
		{polite.Policy{MaxPause: time.Minute}, "Crawl-delay: 99999999999999", time.Minute},
	} {
		t.Run(c.lines, func(t *testing.T) {
			play(t, obeying(c.policy), withRobots(robotsFile(c.lines)), func(r *rig) {
				if lost := r.job(4, 8); lost != 0 {
					r.Fatalf("%d calls were lost", lost)
				}
				pages := r.arrivals()[1:]
				for i := 1; i < len(pages); i++ {
					r.wantBetween("gap", pages[i]-pages[i-1], c.gap-ms, c.gap+ms)
				}
			})
		})
	}
}

func TestCrawlDelayEndsWithTheFileThatAskedForIt(t *testing.T) {
	play(t, obeying(polite.Policy{Rate: 1}), withRobots(robotsFile("Crawl-delay: 30"), noPrivate), func(r *rig) {
		r.job(1, 2)
		time.Sleep(day + time.Minute)
		began := time.Now()
		r.job(1, 10)
		r.wantBetween("ten calls", time.Since(began), 10*sec, 40*sec)
	})
}

func TestRealRobotsFilesAreObeyed(t *testing.T) {
	for _, file := range []string{
		"\uFEFFUser-agent: *\rDisallow: /private\r",
		"<html><pre>\nUser-agent: *\n\xFF?\nDisalow /private\n</pre></html>",
		"\xFF\xFE" + strings.Join(strings.Split(noPrivate.Body, ""), "\x00") + "\x00",
	} {
		play(t, obeying(polite.Policy{}), withRobots(ok.With(file)), func(r *rig) {
			r.wantDisallowed(site + "/private")
			r.wantStatus(r.get(site+"/a"), 200)
		})
	}
}

func TestCrawlerPresetGoesSlowlyAndObeysRobots(t *testing.T) {
	play(t, polite.Crawler(botAgent), script(noPrivate, ok.After(10*sec)), func(r *rig) {
		r.wantDisallowed(site + "/private")
		if lost := r.job(10, 30); lost != 0 {
			r.Fatalf("%d calls were lost", lost)
		}
		r.wantGapsOf(sec)
		_, peak := r.Open()
		if agent := r.Hits()[1].Header.Get("User-Agent"); peak != 3 || agent != botAgent {
			r.Fatalf("%d in flight as %q", peak, agent)
		}
	})
}

func TestCrawlerPresetNoticesABan(t *testing.T) {
	play(t, polite.Crawler(botAgent), script(noPrivate, status(403)), func(r *rig) {
		for range 10 {
			r.wantStatus(r.get(site), 403)
		}
		r.wantRefusal(r.get(site), polite.ErrBlocked)
	})
}

func TestRefusedRefetchKeepsTheRules(t *testing.T) {
	for _, code := range []int{400, 401, 403, 451} {
		play(t, obeying(polite.Policy{}), withRobots(noPrivate, status(code), status(410)), func(r *rig) {
			r.wantDisallowed(site + "/private")
			time.Sleep(day + sec)
			r.wantDisallowed(site + "/private")
			time.Sleep(day - sec)
			r.wantDisallowed(site + "/private")
			r.wantRobotsFetches(2)
			time.Sleep(2 * sec)
			r.wantStatus(r.get(site+"/private"), 200)
		})
	}
}

func TestChallengeOrThrottleIsNotAMissingRobots(t *testing.T) {
	for name, answer := range map[string]reply{
		"challenge with 403": status(403, "Cf-Mitigated", "challenge").With("<html>"),
		"challenge with 200": status(200, "Cf-Mitigated", "challenge").With("<html>"),
		"403 with a wait":    status(403, "Retry-After", "5"),
		"403 out of quota":   status(403, ietf(0, 0, 5*sec)...),
		"408":                status(408),
	} {
		t.Run(name, func(t *testing.T) {
			play(t, obeying(polite.Policy{}), withRobots(answer, noPrivate, answer), func(r *rig) {
				r.wantRefusal(r.get(site+"/private"), polite.ErrDisallowed)
				time.Sleep(time.Minute)
				r.wantDisallowed(site + "/private")
				time.Sleep(day + sec)
				r.wantDisallowed(site + "/private")
				r.wantRobotsFetches(3)
			})
		})
	}
}

func TestUnreachableRobotsIsLeftAloneForAsLongAsTheHostAsks(t *testing.T) {
	for name, outage := range map[string]reply{
		"503":           status(503, "Retry-After", "3600"),
		"500":           status(500, "Retry-After", "3600"),
		"over MaxPause": status(503, "Retry-After", "99999"),
		"spent quota":   status(429, ietf(0, 0, time.Hour)...),
	} {
		t.Run(name, func(t *testing.T) {
			play(t, obeying(polite.Policy{}), withRobots(outage, noPrivate), func(r *rig) {
				e := r.wantRefusal(r.get(site+"/a"), polite.ErrDisallowed)
				r.wantBetween("RetryAt", time.Until(e.RetryAt), time.Hour, time.Hour+sec)
				time.Sleep(30 * time.Minute)
				r.wantRefusal(r.get(site + "/a"))
				time.Sleep(time.Until(e.RetryAt))
				r.wantStatus(r.get(site+"/a"), 200)
				r.wantRobotsFetches(2)
			})
		})
	}
}

func TestResumeEndsTheWaitForRobots(t *testing.T) {
	play(t, obeying(polite.Policy{}), withRobots(status(503, "Retry-After", "3600"), noPrivate), func(r *rig) {
		r.wantRefusal(r.get(site+"/a"), polite.ErrDisallowed)
		r.transport.Resume("site.test")
		r.wantStatus(r.get(site+"/a"), 200)
	})
}
