package batch

import "container/heap"

// A member is an element of a sorted set. It is in at most one, and keeps its place there.
type member[T any] interface {
	before(T) bool
	place() *position
}

// A position is an index in a heap plus one, so that zero means none.
type position int

func (p *position) place() *position { return p }

// A sorted is a set whose first member is quick to find. The zero value is empty.
type sorted[T member[T]] []T

func (s *sorted[T]) add(x T) { heap.Push(s, x) }

func (s *sorted[T]) remove(x T) { heap.Remove(s, int(*x.place())-1) }

// moved restores the order after a change to x.
func (s *sorted[T]) moved(x T) { heap.Fix(s, int(*x.place())-1) }

func (s *sorted[T]) Len() int { return len(*s) }

func (s *sorted[T]) Less(i, j int) bool { return (*s)[i].before((*s)[j]) }

func (s *sorted[T]) Swap(i, j int) {
	all := *s
	all[i], all[j] = all[j], all[i]
	*all[i].place(), *all[j].place() = position(i+1), position(j+1)
}

func (s *sorted[T]) Push(v any) {
	x, _ := v.(T)
	*s = append(*s, x)
	*x.place() = position(len(*s))
}

func (s *sorted[T]) Pop() any {
	all, last := *s, len(*s)-1
	x := all[last]
	clear(all[last:])
	*s, *x.place() = all[:last], 0
	if cap(all) > 64 && last < cap(all)/4 { // a host that was once large must not keep its memory
		*s = append(sorted[T](nil), *s...)
	}
	return x
}
