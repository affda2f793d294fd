package parts

import (
	"slices"
	"strings"
)

const (
	// maxNodes bounds each of the two generations of a route map.
	maxNodes = 4096
	// maxDepth is how many segments of a path are told apart.
	maxDepth = 8
	// A node speaks for unknown routes beneath it once so many of its children agree.
	// The first segments of a path differ by design, so it takes more above them.
	sureBelow, sureAtTop = 2, 8
)

// routes learns which buckets a request draws on. It is a tree of the method and the segments of the
// path, kept as hashes. A route that has not been seen gets the buckets of its nearest ancestor.
type routes struct {
	recent, older map[uint64]node
	distinct      bool // two routes have named different buckets

	first   []uint64 // the earliest nodes, which other processes are told of
	changed bool     // one of them has since
}

// A node is the buckets of a route, or of the latest route beneath it that was learned.
type node struct {
	Draws []Draw
	Votes int8 // children that agree, less those that differ; zero: the buckets are unknown
}

// A chain is the hashes of the root, the method, each prefix of the path, and the whole route.
type chain struct {
	hashes [maxDepth + 3]uint64
	length int
}

func chainOf(method, path string) (c chain) {
	hash := uint64(14695981039346656037) // FNV-1a, which is the same in every process
	add := func(s string) {
		for i := range len(s) {
			hash = (hash ^ uint64(s[i])) * 1099511628211
		}
		hash = (hash ^ '/') * 1099511628211
		c.hashes[c.length] = hash
		c.length++
	}
	add("")
	add(method)
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" && c.length < maxDepth+2 {
			add(segment)
		}
	}
	add("")
	return c
}

// nearest returns the deepest node of a chain, and its depth, which is -1 if there is none.
func (r *routes) nearest(c *chain) (n node, depth int) {
	for i, hash := range c.hashes[:c.length] {
		next, ok := r.recent[hash]
		if !ok {
			if next, ok = r.older[hash]; !ok {
				return n, i - 1
			}
			r.put(hash, next)
		}
		n = next
	}
	return n, c.length - 1
}

func (r *routes) put(hash uint64, n node) {
	if r.recent == nil || len(r.recent) >= maxNodes {
		r.recent, r.older = map[uint64]node{}, r.recent
	}
	r.recent[hash] = n
}

// find returns the buckets of a route, and whether they are more than a guess.
func (r *routes) find(method, path string) (draws []Draw, sure bool) {
	if r.recent == nil {
		return nil, true
	}
	c := chainOf(method, path)
	n, depth := r.nearest(&c)
	if n.Votes == 0 {
		return nil, true
	}
	return n.Draws, c.sure(n, depth)
}

func (c *chain) sure(n node, depth int) bool {
	return depth == c.length-1 || n.Votes >= sureAtTop || depth >= 2 && n.Votes >= sureBelow
}

// learn takes in the buckets that an answer has shown, and reports whether other routes may now be found to have others.
func (r *routes) learn(method, path string, draws []Draw) (revised bool) {
	c := chainOf(method, path)
	n, depth := r.nearest(&c)
	agrees := slices.Equal(n.Draws, draws)
	if depth < 0 && len(draws) == 0 || depth >= 0 && agrees && c.sure(n, depth) {
		return false
	}
	r.distinct = r.distinct || !agrees && len(n.Draws) > 0 && len(draws) > 0
	draws, revised = cloneDraws(draws), !agrees && n.Votes > 0
	switch {
	case depth < 0:
	case depth == c.length-1:
		r.set(c.hashes[depth], node{draws, 1})
	case agrees:
		r.set(c.hashes[depth], node{n.Draws, n.Votes + 1})
	case n.Votes > 1:
		r.set(c.hashes[depth], node{n.Draws, n.Votes / 2})
	default:
		r.set(c.hashes[depth], node{draws, 0})
	}
	for _, hash := range c.hashes[depth+1 : c.length] {
		r.set(hash, node{draws, 1})
	}
	return revised
}

// set is put for a node that has been learned.
func (r *routes) set(hash uint64, n node) {
	r.put(hash, n)
	known := slices.Contains(r.first, hash)
	if !known && len(r.first) < maxShared {
		r.first, known = append(r.first, hash), true
	}
	r.changed = r.changed || known
}

// cloneDraws copies the names too, since they may be part of a long header.
func cloneDraws(draws []Draw) (clone []Draw) {
	for _, d := range draws {
		clone = append(clone, Draw{strings.Clone(d.Bucket), strings.Clone(d.Unit)})
	}
	return clone
}
