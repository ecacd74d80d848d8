//go:build linux && !race

#include "textflag.h"

TEXT ·LoadFence(SB), NOSPLIT, $0-0
	DMB $0x9 // ISHLD
	RET

TEXT ·StoreFence(SB), NOSPLIT, $0-0
	DMB $0xa // ISHST
	RET

TEXT ·Prefetch(SB), NOSPLIT, $0-8
	MOVD p+0(FP), R0
	PRFM (R0), PLDL1KEEP
	RET
