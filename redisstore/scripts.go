package redisstore

import (
	"embed"
	"net/url"

	"github.com/redis/go-redis/v9"

	"github.com/polite/polite/internal/fleet"
)

// format is in every key. Releases with the same one share state; docs/fleet.md defines it.
const format = "v1"

//go:embed *.lua
var sources embed.FS

var (
	exchangeScript = script("state.lua", "exchange.lua")
	releaseScript  = script("release.lua")
	renewScript    = script("renew.lua")
	resumeScript   = script("state.lua", "resume.lua")
	countScript    = script("ledger.lua", "count.lua")
	indexScript    = script("index.lua")
)

// script joins common.lua and the named files.
func script(names ...string) *redis.Script {
	text, _ := sources.ReadFile("common.lua")
	for _, name := range names {
		part, _ := sources.ReadFile(name)
		text = append(text, part...)
	}
	return redis.NewScript(string(text))
}

// keys returns the Redis keys of a state, in the order that the scripts take
// them. The braces put all of them in one slot of a cluster.
func (s *store) keys(key fleet.Key) []string {
	tag := "host:"
	if key.Group {
		tag = "group:"
	}
	if tag += url.PathEscape(key.Name); key.Tenant != "" {
		tag += "#" + key.Tenant
	}
	state := s.Prefix + format + ":{" + tag + "}"
	return []string{state, state + ":slots", state + ":done", state + ":procs", state + ":line", state + ":patience"}
}

func (s *store) tenantsKey(scope fleet.Scope) string {
	return s.keys(fleet.Key{Scope: scope})[0] + ":tenants"
}
