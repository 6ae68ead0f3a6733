#include "textflag.h"

// Stands in for the goroutine and its thread-local slot. Being zero, it passes every stack check.
GLOBL noGoroutine<>(SB), NOPTR, $128

// The process's entry point, when linked with -E=_rt0_gojail.
TEXT _rt0_gojail(SB), NOSPLIT|NOFRAME, $0
	LEAQ noGoroutine<>(SB), AX
	MOVQ AX, 120(AX)
	LEAQ 128(AX), SI
	MOVQ $0x1002, DI // ARCH_SET_FS
	MOVQ $158, AX    // arch_prctl
	SYSCALL
	MOVQ SP, ·initialStack(SB)
	CALL ·beforeRuntime(SB)
	JMP  _rt0_amd64_linux(SB)

TEXT ·call(SB), NOSPLIT, $0-64
	MOVQ number+0(FP), AX
	MOVQ a0+8(FP), DI
	MOVQ a1+16(FP), SI
	MOVQ a2+24(FP), DX
	MOVQ a3+32(FP), R10
	MOVQ a4+40(FP), R8
	MOVQ a5+48(FP), R9
	SYSCALL
	MOVQ AX, ret+56(FP)
	RET

TEXT exitThread<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ $0, DI
	MOVQ $60, AX // exit
	SYSCALL
	INT  $3

TEXT ·exitThreadAddress(SB), NOSPLIT, $0-8
	LEAQ exitThread<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
