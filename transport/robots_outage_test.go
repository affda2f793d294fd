package transport_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/polite/polite"
	. "github.com/polite/polite/internal/testrig"
)

func TestMissingRobotsAllowsAll(t *testing.T) {
	for _, code := range []int{400, 401, 403, 404, 410} {
		Play(t, obeying(polite.Policy{}), withRobots(Status(code).With(noPrivate.Body)), func(r *Rig) {
			r.WantStatus(r.Get(Site+"/private"), 200)
			time.Sleep(Day - Sec)
			r.WantStatus(r.Get(Site+"/private"), 200)
			r.WantRobotsFetches(1)
		})
	}
}

var robotsOutages = map[string]Reply{"500": Status(500), "503": Status(503), "429": Status(429), "reset": {Err: ErrReset}}

func TestUnreachableRobotsDisallowsForAMinute(t *testing.T) {
	for name, outage := range robotsOutages {
		t.Run(name, func(t *testing.T) {
			Play(t, obeying(polite.Policy{Retry: Once}), withRobots(outage, noPrivate), func(r *Rig) {
				e := r.WantRefusal(r.Get(Site+"/a"), polite.ErrDisallowed)
				r.WantBetween("RetryAt", time.Until(e.RetryAt), time.Minute, time.Minute)
				if !strings.Contains(e.Error(), name) {
					r.Fatalf("%q does not name the cause", e)
				}
				time.Sleep(59 * Sec)
				r.WantRefusal(r.Get(Site+"/a"), polite.ErrDisallowed)
				time.Sleep(Sec)
				r.WantStatus(r.Get(Site+"/a"), 200)
				r.WantPaths(RobotsPath, RobotsPath, "/a")
			})
		})
	}
}

func TestUnreachableRobotsKeepsTheLastGoodCopy(t *testing.T) {
	for name, outage := range robotsOutages {
		t.Run(name, func(t *testing.T) {
			Play(t, obeying(polite.Policy{Retry: Once}), withRobots(noPrivate, outage, Status(404)), func(r *Rig) {
				r.WantDisallowed(Site + "/private")
				time.Sleep(Day + Sec)
				r.WantDisallowed(Site + "/private")
				r.WantStatus(r.Get(Site+"/a"), 200)
				r.WantRobotsFetches(2)
				time.Sleep(time.Minute)
				r.WantStatus(r.Get(Site+"/private"), 200)
			})
		})
	}
}

func TestThrottledRobotsFetchPausesTheHost(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(Status(429, "Retry-After", "600"), noPrivate), func(r *Rig) {
		for range 2 { // at most: the minute, and then the rest of the pause
			if a := r.Get(Site + "/a"); a.Err != nil {
				time.Sleep(time.Until(r.WantRefusal(a).RetryAt))
			}
		}
		r.WantStatus(r.Get(Site+"/a"), 200)
		r.WantBetween("the second fetch", r.Arrivals()[1], 600*Sec, 700*Sec)
	})
}

func TestRobotsThatBreaksOffIsUnreachable(t *testing.T) {
	Play(t, polite.Policy{}, Always(OK), func(r *Rig) {
		r.Client = polite.Must(polite.NewTransport(BaseFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := r.RoundTrip(req)
			resp.Body = io.NopCloser(io.MultiReader(strings.NewReader("User-agent: *\n"), iotest.ErrReader(ErrReset)))
			return resp, err
		}), polite.Config{Default: obeying(polite.Policy{})})).Client()
		r.WantRefusal(r.Get(Site+"/private"), polite.ErrDisallowed)
		r.WantPaths(RobotsPath)
	})
}

func TestRefusedRefetchKeepsTheRules(t *testing.T) {
	for _, code := range []int{400, 401, 403, 451} {
		Play(t, obeying(polite.Policy{}), withRobots(noPrivate, Status(code), Status(410)), func(r *Rig) {
			r.WantDisallowed(Site + "/private")
			time.Sleep(Day + Sec)
			r.WantDisallowed(Site + "/private")
			time.Sleep(Day - Sec)
			r.WantDisallowed(Site + "/private")
			r.WantRobotsFetches(2)
			time.Sleep(2 * Sec)
			r.WantStatus(r.Get(Site+"/private"), 200)
		})
	}
}

func TestChallengeOrThrottleIsNotAMissingRobots(t *testing.T) {
	for name, answer := range map[string]Reply{
		"challenge with 403": Status(403, "Cf-Mitigated", "challenge").With("<html>"),
		"challenge with 200": Status(200, "Cf-Mitigated", "challenge").With("<html>"),
		"403 with a wait":    Status(403, "Retry-After", "5"),
		"403 out of quota":   Status(403, ietf(0, 0, 5*Sec)...),
		"408":                Status(408),
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, obeying(polite.Policy{}), withRobots(answer, noPrivate, answer), func(r *Rig) {
				r.WantRefusal(r.Get(Site+"/private"), polite.ErrDisallowed)
				time.Sleep(time.Minute)
				r.WantDisallowed(Site + "/private")
				time.Sleep(Day + Sec)
				r.WantDisallowed(Site + "/private")
				r.WantRobotsFetches(3)
			})
		})
	}
}

func TestUnreachableRobotsIsLeftAloneForAsLongAsTheHostAsks(t *testing.T) {
	for name, outage := range map[string]Reply{
		"503":           Status(503, "Retry-After", "3600"),
		"500":           Status(500, "Retry-After", "3600"),
		"over MaxPause": Status(503, "Retry-After", "99999"),
		"spent quota":   Status(429, ietf(0, 0, time.Hour)...),
	} {
		t.Run(name, func(t *testing.T) {
			Play(t, obeying(polite.Policy{}), withRobots(outage, noPrivate), func(r *Rig) {
				e := r.WantRefusal(r.Get(Site+"/a"), polite.ErrDisallowed)
				r.WantBetween("RetryAt", time.Until(e.RetryAt), time.Hour, time.Hour+Sec)
				time.Sleep(30 * time.Minute)
				r.WantRefusal(r.Get(Site + "/a"))
				time.Sleep(time.Until(e.RetryAt))
				r.WantStatus(r.Get(Site+"/a"), 200)
				r.WantRobotsFetches(2)
			})
		})
	}
}

func TestResumeEndsTheWaitForRobots(t *testing.T) {
	Play(t, obeying(polite.Policy{}), withRobots(Status(503, "Retry-After", "3600"), noPrivate), func(r *Rig) {
		r.WantRefusal(r.Get(Site+"/a"), polite.ErrDisallowed)
		r.Transport.Resume("site.test")
		r.WantStatus(r.Get(Site+"/a"), 200)
	})
}
