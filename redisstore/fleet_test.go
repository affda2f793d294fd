package redisstore_test

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"
)

// TestFleet runs each scenario on each kind of Redis, with this binary as the workers.
func TestFleet(t *testing.T) {
	if job := os.Getenv(fleetJobVar); job != "" {
		fleetWork(t, job)
		return
	}
	kinds := map[string]func(*testing.T) fleetNodes{"Single": fleetSingle, "Cluster": fleetCluster}
	scenarios := map[string]func(*fleetRun){
		"SharesRateFairly":          fleetSharesRate,
		"SharesSlots":               fleetSharesSlots,
		"FreesSlotsOfKilledProcess": fleetFreesSlots,
		"OneThrottleHoldsAll":       fleetPauses,
		"SpendsOneQuota":            fleetSpendsQuota,
		"OutlastsKilledRedis":       func(f *fleetRun) { fleetOutlasts(f, fleetNode.Kill, fleetNode.Restart) },
		"OutlastsStoppedRedis":      func(f *fleetRun) { fleetOutlasts(f, fleetNode.Stop, fleetNode.Continue) },
	}
	var all sync.WaitGroup // they mostly wait, and t.Parallel would run only one a core
	for kind, start := range kinds {
		for name, scenario := range scenarios {
			all.Go(func() { fleetPlay(t, kind+"/"+name, start, scenario) })
		}
	}
	all.Wait()
}

const (
	fleetSize = 4
	fleetRate = 50
	// fleetPatient is a store's timeout that does not take a busy machine for an outage.
	fleetPatient = 10 * time.Second
)

func fleetSharesRate(f *fleetRun) {
	const span = 12 * time.Second
	workers := f.start(fleetSize, fleetJob{Rate: fleetRate, Timeout: fleetPatient})
	hits := f.host.watch(f.T, f.warm(workers), span)
	f.finish(workers)

	f.wantPace("the fleet", len(hits), span, 0.95*fleetRate)
	for _, w := range workers {
		f.wantPace(w.name, hits.by(w.name), span, 0.5*fleetRate/fleetSize)
	}
	f.wantNoSecondAbove(53, time.Time{})
}

func fleetSharesSlots(f *fleetRun) {
	const span = 10 * time.Second
	workers := f.start(fleetSize, fleetJob{URL: "/slow", Concurrency: 3, Timeout: fleetPatient})
	hits := f.host.watch(f.T, f.warm(workers), span)
	f.finish(workers)

	f.wantPace("the fleet", len(hits), span, 0.75*3/fleetSlow.Seconds())
	f.wantAtOnce(3)
}

func fleetFreesSlots(f *fleetRun) {
	const lease = 5 * time.Second
	holder := f.start(1, fleetJob{URL: "/endless", Concurrency: 3, Timeout: fleetPatient})[0]
	fleetAwait(f.T, "the holder to take all slots", func() bool { return f.host.mostAtOnce() >= 3 })
	others := f.start(2, fleetJob{URL: "/slow", Concurrency: 3, Timeout: fleetPatient})
	time.Sleep(lease + time.Second)
	if n := len(f.host.since(time.Time{})) - 3; n > 0 {
		f.Fatalf("%d requests came while a live process held all slots", n)
	}

	holder.kill()
	killed := time.Now()
	fleetAwait(f.T, "a slot to return", func() bool { return len(f.host.since(killed)) > 0 })
	back := f.host.since(killed)[0].at
	f.Logf("the slots returned %.1f s after the kill", back.Sub(killed).Seconds())
	if back.Sub(killed) > lease+time.Second {
		f.slowf("the slots returned well after the lease of %v", lease)
	}
	const span = 3 * time.Second
	hits := f.host.watch(f.T, back, span)
	f.finish(others)

	f.wantPace("the survivors", len(hits), span, 0.75*3/fleetSlow.Seconds()) // more than two slots could serve
	f.wantAtOnce(3)
}

func fleetSpendsQuota(f *fleetRun) {
	workers := f.start(fleetSize, fleetJob{URL: "/quota", Rate: 2 * fleetRate, Timeout: fleetPatient})
	f.warm(workers)
	for _, mark := range []int{fleetQuota / 2, fleetQuota} {
		fleetAwait(f.T, "the quota to be used", func() bool { return len(f.host.since(time.Time{})) >= mark })
	}
	time.Sleep(time.Second)
	f.finish(workers)
	if n := len(f.host.since(time.Time{})); n > fleetQuota {
		f.slowf("the host got %d requests", n)
	}
}

func fleetPauses(f *fleetRun) {
	const news = 500 * time.Millisecond // for the 429 to reach its process, and from there Redis
	job := fleetJob{Rate: 20, Timeout: fleetPatient}
	workers := f.start(fleetSize, job)
	f.warm(workers)
	refused := f.host.refuseOne(f.T)
	time.Sleep(news)
	workers = append(workers, f.start(1, job)...) // one that was not there to hear it
	hits := f.host.watch(f.T, refused, fleetRetryAfter)
	f.warm(workers)
	f.finish(workers)

	early := len(hits.before(refused.Add(news)))
	f.Logf("%d requests left before the news had spread", early)
	if n := len(hits) - early; n > 0 {
		f.Errorf("%d requests were sent during the pause", n)
	}
}

func fleetOutlasts(f *fleetRun, fail, mend func(fleetNode)) {
	const outage, after = 5 * time.Second, 3 * time.Second
	workers := f.start(fleetSize, fleetJob{Rate: fleetRate})
	f.warm(workers)
	node := f.nodes.holder(f.T)
	earlier := map[*fleetWorker]int{} // the crowd of starting processes can pass for an outage
	for _, w := range workers {
		fleetAwait(f.T, w.name+" to reach Redis", func() bool { earlier[w] = len(w.events()); return earlier[w]%2 == 0 })
	}

	failed := time.Now()
	fail(node)
	f.wantPace("the fleet without Redis", len(f.host.watch(f.T, failed, outage)), outage, 0.85*fleetRate)

	mended := time.Now()
	mend(node)
	for _, w := range workers {
		fleetAwait(f.T, w.name+" to find Redis again", func() bool { return len(w.events()) >= earlier[w]+2 })
		if got, want := w.events()[earlier[w]:], []string{"store_down", "store_up"}; !slices.Equal(got, want) {
			f.slowf("%s had the events %v, want %v", w.name, got, want)
		}
	}
	f.Logf("all had found Redis %.1f s after its return", time.Since(mended).Seconds())
	span := time.Since(mended) + after
	f.wantPace("the fleet after Redis's return", len(f.host.watch(f.T, mended, span)), span, 0.85*fleetRate)

	// Only through Redis can two processes take up what the others leave, and no more.
	f.finish(workers[2:])
	f.wantPace("half of the fleet", len(f.host.watch(f.T, time.Now(), after)), after, 0.85*fleetRate)
	f.finish(workers[:2])
	f.wantNoSecondAbove(115*fleetRate/100, failed)
}
