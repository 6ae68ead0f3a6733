#include "textflag.h"

// The kernel restores every register when a handler returns.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVD RSP, R1
	SUB  $16, R1
	MOVD R0, (R1)
	MOVD ·pipe(SB), R0
	MOVD $1, R2
	MOVD $64, R8 // write
	SVC
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD $handler<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
