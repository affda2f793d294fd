// Crawl fetches a list of URLs politely and prints one JSON line for each.
// Without arguments it compares polite with a naive retry loop on local sites.
//
//	go run ./examples/crawl
//	go run ./examples/crawl -rate 2 urls.txt > results.jsonl
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
)

const usage = `Usage:
  crawl                compare polite with a naive retry loop on local sites
  crawl [flags] FILE   fetch the URLs in FILE, one a line (- is standard input)

Each URL is fetched once, and gets one JSON line on standard output, also after Ctrl-C.
A summary by host follows on standard error.
Exit status: 0 all fetched or disallowed by robots.txt; 1 a URL failed or a line
was bad; 2 unusable flags, input or output; 130 interrupted.

Flags:
`

const (
	exitOK          = 0
	exitIncomplete  = 1
	exitUnusable    = 2
	exitInterrupted = 130
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	logger := log.New(stderr, "crawl: ", 0)
	if len(args) == 0 {
		return runDemo(ctx, stdout, logger)
	}
	opts, err := parseFlags(args, stderr)
	if errors.Is(err, flag.ErrHelp) {
		return exitOK
	}
	if err != nil {
		logger.Printf("%v (-h lists the flags)", err)
		return exitUnusable
	}
	return runList(ctx, opts, stdin, stdout, logger)
}

func runDemo(ctx context.Context, stdout io.Writer, logger *log.Logger) int {
	ctx, stop := interruptible(ctx)
	defer stop()
	switch err := demo(ctx, stdout, demoTime); {
	case ctx.Err() != nil:
		logger.Print("interrupted")
		return exitInterrupted
	case err != nil:
		logger.Print(err)
		return exitUnusable
	}
	return exitOK
}

func runList(ctx context.Context, opts options, stdin io.Reader, stdout io.Writer, logger *log.Logger) int {
	if opts.state != "" {
		store, err := filestore.Open(opts.state)
		if err != nil {
			logger.Print(err)
			return exitUnusable
		}
		defer store.Close()
		opts.store = store
	}
	transport, err := newTransport(nil, opts)
	if err != nil {
		logger.Print(err)
		return exitUnusable
	}
	defer transport.CloseIdleConnections()
	stopDebug, err := serveDebug(opts.debug, transport, logger)
	if err != nil {
		logger.Print(err)
		return exitUnusable
	}
	defer stopDebug()

	ctx, stop := interruptible(ctx)
	defer stop()
	rep := newReport(stdout, logger.Writer(), terminal(logger.Writer()))
	err = crawl(ctx, transport.Client(), opts, stdin, rep)
	count := rep.end()
	if err != nil {
		logger.Print(err)
		return exitUnusable
	}
	_, _ = io.WriteString(logger.Writer(), summary(transport.Stats()))
	logger.Print(count)
	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case count.failed > 0 || count.bad > 0:
		return exitIncomplete
	}
	return exitOK
}

// interruptible ends ctx at the first Ctrl-C, and lets a second one kill the
// program.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

type options struct {
	file        string
	out         string
	policy      string
	debug       string
	state       string
	store       polite.Store // opened from state
	rate        float64
	concurrency int
	userAgent   string
	workers     int
	patience    time.Duration
}

func parseFlags(args []string, stderr io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("crawl", flag.ContinueOnError)
	flags.Float64Var(&o.rate, "rate", 1, "most requests a second to each host")
	flags.IntVar(&o.concurrency, "concurrency", 3, "most requests in flight to each host")
	flags.StringVar(&o.userAgent, "user-agent", "polite-crawl/1.0", "User-Agent header; say how to reach you")
	flags.IntVar(&o.workers, "workers", 100, "most requests in flight to all hosts together")
	flags.DurationVar(&o.patience, "patience", 2*time.Minute, "how long to wait for a host that is paused or down")
	flags.StringVar(&o.out, "out", "", "save the bodies in `DIR`")
	flags.StringVar(&o.state, "state", "", "keep pauses, bans and learned limits in `FILE`, for later runs and those alongside")
	flags.StringVar(&o.policy, "policy", "", "policy `FILE`, in YAML or JSON, that applies over the flags")
	flags.StringVar(&o.debug, "debug", "", "serve a live status page at `ADDR`, on loopback unless it names a host")

	flags.SetOutput(io.Discard) // the caller reports errors
	err := flags.Parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		_, _ = fmt.Fprint(stderr, usage)
		flags.SetOutput(stderr)
		flags.PrintDefaults()
	case err != nil:
	case flags.NArg() != 1:
		err = errors.New("give one file of URLs after the flags, or - for standard input")
	case !(o.rate > 0): // to polite, 0 would mean its default: no limit
		err = errors.New("-rate must be above 0, such as 0.5 for a request every 2s")
	case o.concurrency < 1:
		err = errors.New("-concurrency must be at least 1")
	case strings.TrimSpace(o.userAgent) == "":
		err = errors.New("-user-agent must not be empty: robots.txt addresses crawlers by it")
	case o.workers <= o.concurrency:
		err = errors.New("-workers must be above -concurrency, or one slow host could take them all")
	case o.patience < 0:
		err = errors.New("-patience must not be negative")
	}
	o.file = flags.Arg(0)
	return o, err
}

func (o options) config() polite.Config {
	p := polite.Crawler(o.userAgent)
	p.Rate, p.Concurrency = polite.Rate(o.rate), o.concurrency
	p.Jitter = jitterFor(p.Rate)
	// The limit for a domain must leave one host its whole rate.
	p.Limits[0].Max = max(p.Limits[0].Max, int64(math.Ceil(min(o.rate, math.MaxInt32))))
	return polite.Config{Default: p, OnEvent: noteEvent, Store: o.store}
}
