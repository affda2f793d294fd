// Package vendors has a policy for each of several large APIs.
//
//	cfg := polite.Config{Hosts: map[string]polite.Policy{
//		"api.github.com": vendors.GitHub(),
//		"api.openai.com": vendors.OpenAI(),
//	}}
//
// A preset knows how its vendor signals a throttle and what it counts apart, but
// none of a plan's numbers: those come from the responses. It sets only the hooks
// Inspect, Key and Cost, so every other field is free to be set or inherited.
// Where it sets Key, a Rate or a Concurrency counts for each key apart.
//
// The presets follow the vendors' documentation, and are tested against mocks
// of it. They have not met the live services.
package vendors
