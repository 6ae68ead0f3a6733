#include "textflag.h"

// The kernel restores every register when a handler returns.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ DI, -8(SP)
	LEAQ -8(SP), SI
	MOVQ ·pipe(SB), DI
	MOVQ $1, DX
	MOVQ $1, AX // write
	SYSCALL
	RET

TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	LEAQ handler<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
