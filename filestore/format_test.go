package filestore_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/polite/polite"
	"github.com/polite/polite/filestore"
	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/fleet"
	"github.com/polite/polite/internal/testserver"
)

// This file is written by hand from docs/file.md. Its times are near the start of synctest's clock, which is 946684800 s.
func TestFormatVersion1IsObeyed(t *testing.T) {
	asJob(t, testserver.Always(testserver.Reply{Delay: time.Second}), func(j *job) {
		runSQL(j, j.path, `PRAGMA application_id = 1886350441; PRAGMA user_version = 1;
			CREATE TABLE records (kind TEXT, name TEXT, tenant TEXT, expires INTEGER, value TEXT, checksum INTEGER, PRIMARY KEY (kind, name, tenant))`)
		const start, hourLater = "946684800000000000", "946688400000000000"
		put := func(kind, name, fields string) {
			value := `{"now":` + start + `,"expires":` + hourLater + `,` + strings.NewReplacer("START", start, "END", hourLater).Replace(fields) + `}`
			sum := crc32.ChecksumIEEE([]byte(kind + "\n" + name + "\n\n" + hourLater + "\n" + value))
			runSQL(j, j.path, "INSERT INTO records VALUES (?, ?, '', ?, ?, ?)", kind, name, hourLater, value, sum)
		}
		put("group", "all", `"tokens":-1,"admitted":START,"resumed":"r","admissions":9,"refusals":4,"lesson_from":2,`+
			`"lesson":{"text":"l","until":END},"ban":{"text":"b","until":END},"parts":{"text":"p","until":END},`+
			`"users":{"other":{"seen":START,"until":END,"lease":{"cost":2,"until":END},"place":{"cost":1,"since":START,"until":END}}}`)
		put("host", "banned.test", `"pause":{"text":"blocked","until":END}`)
		put("host", "slow.test", `"gap":END`)
		put("host", "quota.test", `"quota":{"text":"requests 2 10 946684800000 946688400000 0 true","until":END}`)
		put("limit", "window", `"born":"b","entries":[[START,7]],"users":{"s":{"seen":START,"until":END,"number":3,"made":1,"stamp":5}}`)
		put("limit", "bucket", `"born":"b","bucket":{"lacks":6,"at":START}`)

		store := open(j, j.path)
		want(j, "the group", store.Exchange(fleet.Request{Key: fleet.Key{Scope: fleet.Scope{Name: "all", Group: true}}, Admit: true, Rate: 1, Burst: 1, Concurrency: 3}), fleet.Reply{
			Processes: 2, Earliest: 2 * time.Second, Retry: 2200 * time.Millisecond, Full: true, InFlight: 2, Resumed: "r",
			Notes: fleet.Notes{Lesson: "l", Ban: "b", Parts: "p"}, Admissions: 9, SinceLesson: 7, Refusals: 4,
		})
		count := func(id string, burst int64) fleet.CountReply {
			return store.Exchange(fleet.Request{Count: &fleet.Count{ID: id, Terms: constraint.Terms{Max: 10, Window: time.Hour, Burst: burst}, Sender: "s", Number: 3}}).Count
		}
		want(j, "the window", count("window", 0), fleet.CountReply{Stamp: 5, Used: 7, Born: "b"})
		want(j, "the bucket", count("bucket", 10), fleet.CountReply{Used: 6, Born: "b"})
		j.Fails(j.JoinWith(oneAttempt), call{Host: "banned.test"}, polite.ErrBlocked)
		j.Refused(j.JoinWith(oneAttempt), call{Host: "slow.test", NoWait: true})
		hits := j.run(oneAttempt, 3, call{Host: "quota.test"})
		want(j, "the times of calls under the quota", fmt.Sprint(hits[0].At, hits[1].At, hits[2].At), "0s 0s 1s")
	})
}

func TestFileHoldsNoSecret(t *testing.T) {
	spent := testserver.Status(http.StatusTooManyRequests, "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", "60", "X-RateLimit-Resource", "search", "Set-Cookie", "a=SECRET")
	asJob(t, testserver.Always(spent.With("SECRET")), func(j *job) {
		for i, splitBy := range [][]string{nil, {"Authorization"}} {
			p := oneAttempt
			p.SplitBy, p.Limits = splitBy, []polite.Limit{{Name: "SECRET", Max: 5, Window: day}}
			req := httptest.NewRequest(http.MethodPost, fmt.Sprintf("https://ann:SECRET@host%d.test/SECRET?api_key=SECRET", i), strings.NewReader("SECRET"))
			req.Header = http.Header{"Authorization": {"Bearer SECRET"}, "Cookie": {"a=SECRET"}}
			check(j, polite.Must(j.JoinWith(p).RoundTrip(req)).Body.Close())
		}
		all := append(polite.Must(os.ReadFile(j.path)), polite.Must(os.ReadFile(j.path+"-wal"))...)
		for text, held := range map[string]bool{"host0.test": true, "host1.test": true, "SECRET": false} {
			want(j, "it holds "+text, bytes.Contains(all, []byte(text)), held)
		}
	})
}

func size(path string) int64 { return polite.Must(os.Stat(path)).Size() }

func TestFileDoesNotGrowWithTheHostsOfThePast(t *testing.T) {
	asJob(t, nil, func(j *job) {
		store := open(j, j.path)
		var sizes []int64
		for round := range 8 {
			for i := range 250 {
				pause(j, store, fmt.Sprintf("%d.%d.test", round, i))
			}
			runSQL(j, j.path, "PRAGMA wal_checkpoint")
			sizes = append(sizes, size(j.path))
			time.Sleep(2 * time.Hour)
		}
		between(j, "the last size", sizes[7], 1, sizes[0]*3/2)

		open(j, j.path)
		var rows int
		check(j, openSQL(j, j.path).QueryRow("SELECT count(*) FROM records").Scan(&rows))
		want(j, "records after the next Open", rows, 0)
	})
}

func TestRecordsDoNotGrowWithRunsOrCalls(t *testing.T) {
	asJob(t, nil, func(j *job) {
		for range 150 {
			store := polite.Must(filestore.Open(j.path))
			transport := polite.Must(polite.NewTransport(j.Host, polite.Config{Store: store, Default: polite.Policy{Limits: []polite.Limit{{Max: 1e6, Window: 10 * time.Second}}}}))
			for range 3 {
				j.Passes(transport, call{})
				time.Sleep(20 * time.Millisecond)
			}
			check(j, store.Close())
		}
		var longest int
		check(j, openSQL(j, j.path).QueryRow("SELECT max(length(value)) FROM records").Scan(&longest))
		between(j, "the longest record", longest, 1, 8<<10)
	})
}

func TestLogStaysShortWhileProcessesWriteWithoutABreak(t *testing.T) {
	path := newPath(t)
	const calls = 1000 // each of which adds 8 KiB to the log
	want(t, "calls", len(runTogether(t, 4, "admitter", path, strconv.Itoa(calls))), 4*calls)
	between(t, "the log's size", size(path+"-wal"), 0, 16<<20)
}
