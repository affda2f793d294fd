package main

import (
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// A mock is an LLM API with a token bucket. It takes the most that a request can cost, and gives half of it back.
type mock struct {
	mu      sync.Mutex
	lacks   float64 // tokens missing from the bucket
	at      time.Time
	refused int
}

func (m *mock) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	var r request
	if err := json.NewDecoder(req.Body).Decode(&r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if !m.take(r.mostTokens()) {
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	time.Sleep(50 * time.Millisecond)
	used := r.mostTokens() / 2
	m.take(used - r.mostTokens())
	_ = json.NewEncoder(w).Encode(answer{used}) // it fails only if the caller has left
}

func (m *mock) take(tokens int64) bool {
	const size = 5000
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lacks, m.at = max(m.lacks-time.Since(m.at).Seconds()*tokensPerSecond, 0), time.Now()
	if m.lacks+float64(tokens) > size {
		m.refused++
		return false
	}
	m.lacks += float64(tokens)
	return true
}
