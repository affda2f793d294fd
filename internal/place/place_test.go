package place

import "testing"

func TestJoinCovers(t *testing.T) {
	const deep = "/1/2/3/4/5/6/7/8/9/"
	for _, c := range []struct {
		a, b, path string
		want       bool
	}{
		{"/items/1", "/items/2", "/items/3/parts", true},
		{"/items/1", "/items/2", "/items", true},
		{"/items/1", "/items/2", "/items2", false},
		{"/items/1", "/items/1", "/items/12", false},
		{"/a", "/b", "/c", true},
		{"/a", "", "/c", true},
		{"/", "/", "/c", false},
		{deep + "a", deep + "a", deep + "b", false},
		{deep + "a", deep + "b", deep + "c", true},
	} {
		if got := Of(c.a).Join(Of(c.b)).Covers(Of(c.path)); got != c.want {
			t.Errorf("%q and %q cover %q: %v", c.a, c.b, c.path, got)
		}
	}
}
