package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestWorkersShareOneLimit(t *testing.T) {
	var out strings.Builder
	if err := run(&out, "", time.Second); err != nil {
		t.Fatal(err)
	}
	rates := regexp.MustCompile(`saw +(\d+)`).FindAllStringSubmatch(out.String(), -1)
	if len(rates) != 2 {
		t.Fatalf("got\n%s", &out)
	}
	alone, _ := strconv.Atoi(rates[0][1])
	shared, _ := strconv.Atoi(rates[1][1])
	if shared == 0 || shared > rate+workers || alone <= shared {
		t.Errorf("got\n%s", &out)
	}
}
