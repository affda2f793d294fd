package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/polite/polite"
)

// RoundTrip serves the request in memory, so that the test can run in virtual time.
func (m *mock) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, req)
	return w.Result(), req.Body.Close()
}

func TestQuestionOvertakesTheBatchWithinTheBudget(t *testing.T) {
	for priority, overtakes := range map[int]bool{0: false, -1: true} {
		synctest.Test(t, func(t *testing.T) {
			api := new(mock)
			question, batch, err := run(polite.Must(polite.NewTransport(api, polite.Config{Default: plan})).Client(), "http://llm.test/", priority)
			if err != nil || api.refused > 0 {
				t.Errorf("priority %d: got %v and %d refusals", priority, err, api.refused)
			}
			if overtakes && question > 200*time.Millisecond || !overtakes && question < 2*time.Second {
				t.Errorf("priority %d: the question took %v", priority, question)
			}
			// The batch uses three seconds of the budget, and reserves six.
			if batch > 3300*time.Millisecond {
				t.Errorf("priority %d: the batch took %v: unused tokens were not given back", priority, batch)
			}
		})
	}
}
