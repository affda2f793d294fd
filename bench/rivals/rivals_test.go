package rivals

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite/internal/testserver"
)

type builder func(http.RoundTripper, Settings) http.RoundTripper

func each(t *testing.T, builders map[string]builder, test func(*testing.T, builder)) {
	for name, build := range builders {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, build) }) })
	}
}

func wantStatus(t *testing.T, rt http.RoundTripper, want int) {
	resp, err := (&http.Client{Transport: rt}).Get("http://api.test/")
	if err != nil {
		t.Error(err)
		return
	}
	_ = resp.Body.Close()
	if resp.StatusCode != want {
		t.Errorf("status %d, want %d", resp.StatusCode, want)
	}
}

func TestFiveAttemptsEndInTheLastResponse(t *testing.T) {
	all := map[string]builder{"Polite": Polite, "Retryable": Retryable, "Failsafe": Failsafe, "ByHand": ByHand}
	each(t, all, func(t *testing.T, build builder) {
		server := testserver.New(testserver.Always(testserver.Status(500).With("down")))
		wantStatus(t, build(server, Settings{Concurrency: 1}), 500)
		if open, _ := server.Open(); len(server.Hits()) != 5 || open != 0 {
			t.Errorf("%d attempts and %d bodies left open, want 5 and 0", len(server.Hits()), open)
		}
	})
}

func TestSettingsBind(t *testing.T) {
	each(t, map[string]builder{"Polite": Polite, "Failsafe": Failsafe, "ByHand": ByHand}, func(t *testing.T, build builder) {
		server := testserver.New(testserver.Always(testserver.Status(200).After(time.Second)))
		rt := build(server, Settings{Rate: 10, Concurrency: 3})
		var wg sync.WaitGroup
		for range 9 {
			wg.Go(func() { wantStatus(t, rt, 200) })
		}
		wg.Wait()
		if _, peak := server.Open(); peak != 3 {
			t.Errorf("%d requests at once, want 3", peak)
		}
		if at := server.Hits()[2].At; at != 200*time.Millisecond {
			t.Errorf("third request at %v, want 200ms", at)
		}
	})
}
