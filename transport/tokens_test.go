package transport_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/internal/testprog"
	. "github.com/polite/polite/internal/testrig"
)

// A tokenPlan is a server that refills a minute's tokens evenly, and the job that presses it.
type tokenPlan struct {
	rounded   bool    // it has Anthropic's headers, and otherwise OpenAI's
	perMinute float64 // tokens
	workers   int
	latency   time.Duration // at least; up to three times that
	blind     bool          // a request's size says nothing of its cost
	bare      bool          // a refusal has no Retry-After
	key       string
}

// run makes calls that cost 300 to 3,300, and returns the share of the ideal pace and the percentage refused.
func (p tokenPlan) run(t *testing.T, seed uint64, calls int) (got score) {
	dice := rand.New(rand.NewPCG(seed, 1))
	level, last, refill := p.perMinute, time.Duration(0), p.perMinute/60
	server := func(h Hit) Reply {
		cost, _ := strconv.ParseFloat(h.Header.Get("Cost"), 64)
		level, last = min(level+(h.At-last).Seconds()*refill, p.perMinute), h.At
		reply := Status(200).After(p.latency + time.Duration(dice.Int64N(int64(2*p.latency))))
		if cost <= level {
			level -= cost
		} else if reply = Status(429).After(30 * Ms); !p.bare {
			reply.Header.Set("Retry-After", fmt.Sprint(math.Ceil((cost-level)/refill)))
		}
		full := time.Duration((p.perMinute - level) / refill * float64(Sec))
		set := reply.Header.Set
		if p.rounded {
			set("Anthropic-Ratelimit-Tokens-Limit", fmt.Sprint(int(p.perMinute)))
			set("Anthropic-Ratelimit-Tokens-Remaining", fmt.Sprint(int(math.Round(level/1000)*1000)))
			set("Anthropic-Ratelimit-Tokens-Reset", time.Now().Add(full+Sec-1).UTC().Format(time.RFC3339))
			set("Anthropic-Ratelimit-Requests-Limit", "4000")
			set("Anthropic-Ratelimit-Requests-Remaining", "3999")
			set("Anthropic-Ratelimit-Requests-Reset", time.Now().Add(Sec).UTC().Format(time.RFC3339))
			set("Date", time.Now().UTC().Format(time.RFC1123[:len(time.RFC1123)-3]+"GMT"))
		} else {
			set("X-Ratelimit-Limit-Tokens", fmt.Sprint(int(p.perMinute)))
			set("X-Ratelimit-Remaining-Tokens", fmt.Sprint(int(level)))
			set("X-Ratelimit-Reset-Tokens", full.Round(Ms).String())
			set("X-Ratelimit-Limit-Requests", "5000")
			set("X-Ratelimit-Remaining-Requests", "4999")
			set("X-Ratelimit-Reset-Requests", "12ms")
		}
		return reply
	}
	costs, total := make([]int, calls), 0.0
	for i := range costs {
		costs[i] = 300 + dice.IntN(3001)
		total += float64(costs[i])
	}
	Play(t, polite.Policy{}, server, func(r *Rig) {
		lost, end := each(r, p.workers, calls, func(n int) Answer {
			size := 4 * (costs[n] - 250)
			if p.blind {
				size = 100
			}
			req := r.Request(r.Context(), "POST", Site+"/v1/messages", strings.NewReader(strings.Repeat("x", size)))
			req.Header.Set("Cost", strconv.Itoa(costs[n]))
			req.Header.Set("Authorization", p.key)
			return r.Do(req)
		})
		got = score{(total - p.perMinute) / refill / end.Seconds(), 100 * float64(r.Count(429)) / float64(calls), lost}
	})
	return got
}

// The first wave is sent before anything is known, so the plans have room for most of it, or a job that is long.
func TestTokenBudgetIsKeptFromHeadersAlone(t *testing.T) {
	seeds := uint64(16)
	if testprog.IsLong() {
		seeds = 96
	}
	for seed := range seeds {
		dice := rand.New(rand.NewPCG(seed, 0))
		p := tokenPlan{
			rounded: seed&1 > 0, blind: seed&2 > 0, bare: seed&5 == 4, key: []string{"Bearer key", "Bearer key", ""}[dice.IntN(3)],
			perMinute: []float64{30_000, 60_000, 90_000, 200_000, 450_000}[dice.IntN(5)], workers: []int{16, 40, 40, 64}[dice.IntN(4)],
			latency: []time.Duration{50 * Ms, 300 * Ms, Sec, 1500 * Ms}[dice.IntN(4)],
		}
		got := p.run(t, seed, max(1000, 80*(p.workers-int(p.perMinute/1800))))
		if t.Logf("pace %.2f, refused %.2f%%, lost %d: %+v", got.pace, got.refused, got.lost, p); !got.meets(score{0.9, 2, 0}) {
			t.Error("want a pace of 0.9, under 2% refused and none lost")
		}
	}
}
