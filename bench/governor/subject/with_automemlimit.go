//go:build automemlimit

package main

import _ "github.com/KimMachineGun/automemlimit" // GOMEMLIMIT at 90% of the cgroup's limit
