package main

import "testing"

func TestContendersAgree(t *testing.T) {
	for _, w := range []workload{flatWorkload(), orderWorkload()} {
		if err := w.agree(); err != nil {
			t.Error(err)
		}
	}
}

// BenchmarkRecord is for profiles.
func BenchmarkRecord(b *testing.B) {
	for name, w := range map[string]workload{"flat": flatWorkload(), "order": orderWorkload()} {
		for job, run := range w.contenders[1].jobs {
			b.Run(name+"/"+jobNames[job], func(b *testing.B) {
				for b.Loop() {
					run()
				}
			})
		}
	}
}
