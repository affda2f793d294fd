package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// A tally counts results, and the lines that were no URL.
type tally struct{ fetched, disallowed, failed, interrupted, bad int }

func (t *tally) add(r result) {
	switch {
	case r.Interrupted:
		t.interrupted++
	case r.Disallowed:
		t.disallowed++
	case r.ok():
		t.fetched++
	default:
		t.failed++
	}
}

func (t tally) String() string {
	s := fmt.Sprintf("%d fetched, %d failed", t.fetched, t.failed)
	if t.disallowed > 0 {
		s += fmt.Sprintf(", %d disallowed by robots.txt", t.disallowed)
	}
	if t.interrupted > 0 {
		s += fmt.Sprintf(", %d interrupted", t.interrupted)
	}
	if t.bad > 0 {
		s += fmt.Sprintf(", %d skipped as bad", t.bad)
	}
	return s
}

// eraseLine is written before each result too, as both may go to one screen.
const eraseLine = "\r\x1b[K"

// report writes each result to out as a line of JSON, and keeps a line of
// progress up to date on screen.
func report(results <-chan result, total int, out, screen io.Writer) (tally, error) {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false) // leave the & in URLs alone
	start, tick := time.Now(), time.Tick(time.Second)
	var count tally
	for left := total; ; {
		_, _ = fmt.Fprintf(screen, "%s%v, %d to go, %v", eraseLine, count, left, time.Since(start).Round(time.Second))
		select {
		case <-tick:
		case r, more := <-results:
			_, _ = io.WriteString(screen, eraseLine)
			if !more {
				return count, nil
			}
			if err := encoder.Encode(r); err != nil {
				return count, err
			}
			count.add(r)
			left--
		}
	}
}

// terminal returns w if it is a terminal, and otherwise a writer to nowhere.
func terminal(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return w
		}
	}
	return io.Discard
}
