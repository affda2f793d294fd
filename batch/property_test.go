package batch_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/batch"
	. "github.com/polite/polite/internal/testrig"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// A request that is lost shows as a deadlock of the bubble.
func TestEveryRequestIsHandledOnceWhateverHappens(t *testing.T) {
	for seed := range uint64(20_000 / scale()) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, luck := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 1))
			policy := func() polite.Policy {
				return polite.Policy{
					Rate: pick[polite.Rate](random, 0, 1, 20), Concurrency: pick(random, 0, 1, 3), Group: pick(random, "", "", "all"),
					Retry: polite.Retry{Attempts: 3}, Robots: pick(random, polite.On, polite.Off), UserAgent: BotAgent, SplitBy: pick(random, nil, ByToken),
					Limits: pick(random, nil, []polite.Limit{{Max: 3, Window: Sec, Scope: polite.PerDomain}}, []polite.Limit{{Max: 2, Scope: polite.PerClient}}),
				}
			}
			trouble := pick(random, 0, 0.1, 0.8)
			serve := func(h Hit) Reply {
				reply := OK
				if luck.Float64() < trouble {
					reply = pick(luck, Status(500), Status(429), Status(429, "Retry-After", "40"), Reply{Err: ErrReset},
						Status(302, "Location", "http://h0.a.test/moved"+h.Path),
						Status(200, "X-RateLimit-Resource", h.Path[:2], "X-RateLimit-Remaining", pick(luck, "0", "2"), "X-RateLimit-Reset", "20"))
				}
				return reply.With("text").After(pick(luck, 0, RTT, 2*Sec))
			}
			Play(t, policy(), serve, func(r *Rig) {
				if random.IntN(2) == 0 {
					onTop(r.Client)
				}
				var list []*http.Request
				for i := range 40 {
					ctx, cancel := context.WithCancel(polite.WithOverride(r.Context(), polite.Override{Priority: pick(random, 0, 0, 1), NoWait: i%19 == 0}))
					defer time.AfterFunc(pick(random, 0, 3*Sec, Day, Day, Day, Day), cancel).Stop()
					list = append(list, get(ctx, fmt.Sprintf("http://h%d.%s.test/%s/%d", random.IntN(3), pick(random, "a", "b"), pick(random, "x", "y"), i)))
					list[i].Header.Set("Authorization", pick(random, "ann", "bob"))
				}
				next := policy()
				defer time.AfterFunc(pick(random, Sec, 5*Sec, Day), func() { r.Update(next, nil) }).Stop()

				all := run(r, list, batch.Options{Workers: pick(random, 1, 2, 10), Lookahead: pick(random, 1, 5, 0), Patience: pick(random, 30*Sec, 0)})

				wantDoneBy(r, all, 3*time.Hour)
				sent := map[string]int{}
				for _, h := range r.Hits() {
					if sent[h.Path]++; sent[h.Path] > 3 && !strings.HasSuffix(h.Path, RobotsPath) {
						r.Fatalf("%s was sent more often than Attempts allows", h.Path)
					}
				}
				for i, out := range all {
					if trouble == 0 && i%19 != 0 && list[i].Context().Err() == nil && (out.Status != 200 || sent[list[i].URL.Path] != 1) {
						r.Fatalf("%v was sent %d times to a healthy host, and ended in %+v", list[i].URL, sent[list[i].URL.Path], out)
					}
				}
			})
		})
	}
}
