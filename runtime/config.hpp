#pragma once

// The linker keeps one copy of each inline function, whichever flags it was built with. So all code lives in
// a namespace, or carries an ABI tag, that spells the flags: ONNX2CPP_TARGET.
#if defined(__AVX512F__) && defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define ONNX2CPP_TARGET_SIMD avx512
#elif defined(__AVX512F__)
#define ONNX2CPP_TARGET_SIMD avx512f
#elif defined(__AVX2__)
#define ONNX2CPP_TARGET_SIMD avx2
#elif defined(__AVX__)
#define ONNX2CPP_TARGET_SIMD avx
#elif defined(__SSE4_2__)
#define ONNX2CPP_TARGET_SIMD sse42
#elif defined(__SSE4_1__)
#define ONNX2CPP_TARGET_SIMD sse41
#elif defined(__SSSE3__)
#define ONNX2CPP_TARGET_SIMD ssse3
#elif defined(__SSE3__)
#define ONNX2CPP_TARGET_SIMD sse3
#elif defined(__SSE2__)
#define ONNX2CPP_TARGET_SIMD sse2
#elif defined(__ARM_FEATURE_SVE2)
#define ONNX2CPP_TARGET_SIMD sve2
#elif defined(__ARM_FEATURE_SVE)
#define ONNX2CPP_TARGET_SIMD sve
#elif defined(__ARM_NEON)
#define ONNX2CPP_TARGET_SIMD neon
#else
#define ONNX2CPP_TARGET_SIMD plain
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define ONNX2CPP_TARGET_FMA _fma
#else
#define ONNX2CPP_TARGET_FMA
#endif
#if defined(__F16C__) || defined(__ARM_FEATURE_FP16_VECTOR_ARITHMETIC)
#define ONNX2CPP_TARGET_HALF _f16
#else
#define ONNX2CPP_TARGET_HALF
#endif
#if defined(__AVX512FP16__)
#define ONNX2CPP_TARGET_EXTRA _fp16
#elif defined(__AVX512VBMI__)
#define ONNX2CPP_TARGET_EXTRA _vbmi
#elif defined(__BMI2__)
#define ONNX2CPP_TARGET_EXTRA _bmi2
#elif defined(__BMI__)
#define ONNX2CPP_TARGET_EXTRA _bmi
#elif defined(__ARM_FEATURE_ATOMICS)
#define ONNX2CPP_TARGET_EXTRA _lse
#else
#define ONNX2CPP_TARGET_EXTRA
#endif
#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define ONNX2CPP_TARGET_DOT _dot
#elif defined(__AVXVNNI__)
#define ONNX2CPP_TARGET_DOT _vexdot
#else
#define ONNX2CPP_TARGET_DOT
#endif
#if defined(ONNX2CPP_FAST_MATH) || __FINITE_MATH_ONLY__
#define ONNX2CPP_FAST_MATH
#define ONNX2CPP_TARGET_MATH _fast
#else
#define ONNX2CPP_TARGET_MATH
#endif
#if defined(__cpp_exceptions)
#define ONNX2CPP_TARGET_ERRORS
#else
#define ONNX2CPP_TARGET_ERRORS _abort
#endif
#if defined(ONNX2CPP_USE_CBLAS) && defined(ONNX2CPP_USE_CUBLAS)
#define ONNX2CPP_TARGET_BLAS _cblas_cublas
#elif defined(ONNX2CPP_USE_CBLAS)
#define ONNX2CPP_TARGET_BLAS _cblas
#elif defined(ONNX2CPP_USE_CUBLAS)
#define ONNX2CPP_TARGET_BLAS _cublas
#else
#define ONNX2CPP_TARGET_BLAS
#endif

#define ONNX2CPP_PASTE_TOKENS(a, b, c, d, e, f, g, h) a##b##c##d##e##f##g##h
#define ONNX2CPP_PASTE(...) ONNX2CPP_PASTE_TOKENS(__VA_ARGS__)
#define ONNX2CPP_QUOTE_TOKEN(token) #token
#define ONNX2CPP_QUOTE(token) ONNX2CPP_QUOTE_TOKEN(token)

#define ONNX2CPP_TARGET                                                                                  \
  ONNX2CPP_PASTE(ONNX2CPP_TARGET_SIMD, ONNX2CPP_TARGET_FMA, ONNX2CPP_TARGET_HALF, ONNX2CPP_TARGET_EXTRA, \
                 ONNX2CPP_TARGET_DOT, ONNX2CPP_TARGET_MATH, ONNX2CPP_TARGET_ERRORS, ONNX2CPP_TARGET_BLAS)

// For the member functions of a class that crosses files, and so can't be in the target's namespace.
#define ONNX2CPP_TAGGED __attribute__((abi_tag(ONNX2CPP_QUOTE(ONNX2CPP_TARGET))))

// Each shared library has its own CUDA runtime, which knows only that library's kernels. So no library may
// end up calling another's copy of the code that launches them.
#define ONNX2CPP_HIDDEN [[gnu::visibility("hidden")]]

#define ONNX2CPP_INLINE inline __attribute__((always_inline))
#define ONNX2CPP_INLINED __attribute__((always_inline))  // For lambdas.

#if defined(__CUDACC__)
#define ONNX2CPP_HOST_DEVICE __host__ __device__
#else
#define ONNX2CPP_HOST_DEVICE
#endif
