package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/polite/polite/batch"
)

// crawl fetches the list's URLs, and reports on each. [batch.Run] decides what goes when.
func crawl(ctx context.Context, client *http.Client, o options, stdin io.Reader, rep *report) error {
	if err := os.MkdirAll(cmp.Or(o.out, "."), 0o750); err != nil {
		return fmt.Errorf("-out needs a folder that you can write to: %w", err)
	}
	l, err := openList(ctx, o.file, stdin, rep)
	if err != nil {
		return err
	}
	defer func() { _ = l.in.Close() }()
	requests := func(yield func(*http.Request) bool) {
		for line, req := range l.all {
			rep.left.Add(1)
			if !yield(req.WithContext(context.WithValue(ctx, resultKey{}, &result{Line: line, URL: shown(*req.URL)}))) {
				return
			}
		}
	}
	// Ctrl-C ends the requests and not the run, so that each is still handled. A Patience of 0 would mean the default.
	err = batch.Run(context.WithoutCancel(ctx), client, requests, func(call *batch.Result) error {
		r := resultOf(call.Request.Context())
		if err := r.read(call, o.out); err != nil {
			return err
		}
		return rep.add(r)
	}, batch.Options{Workers: o.workers, Patience: max(o.patience, time.Microsecond)})
	if err == nil && ctx.Err() == nil && l.err != nil {
		return fmt.Errorf("%s: %w", l.name, l.err)
	}
	return err
}
