package deadline

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/iotest"
	"time"

	"github.com/polite/polite/internal/verdict"
)

// An unfiredContext has a deadline whose timer has yet to run.
type unfiredContext struct {
	context.Context
	deadline time.Time
}

func (c unfiredContext) Deadline() (time.Time, bool) { return c.deadline, true }

type lastEnd struct{ End }

func (l *lastEnd) BodyEnded(e End) { l.End = e }

func TestCutBodyIsJudgedBeforeTheContextEnds(t *testing.T) {
	for name, c := range map[string]struct {
		left time.Duration
		want verdict.Kind
	}{"past the deadline": {0, verdict.Abandoned}, "before it": {time.Hour, verdict.NetError}} {
		req := new(http.Request).WithContext(unfiredContext{t.Context(), time.Now().Add(c.left)})
		resp := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}
		var got lastEnd
		NewBody(new(Pool), req, resp).Observe(&got, 0)
		if _, err := io.ReadAll(resp.Body); err == nil || got.Kind != c.want {
			t.Errorf("%s: got error %v and verdict %v, want an error and %v", name, err, got.Kind, c.want)
		}
	}
}
