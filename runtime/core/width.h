// The vector width that the compiler's target flag selects.
#ifndef SNUG_CORE_WIDTH_H
#define SNUG_CORE_WIDTH_H

// Code for several widths may link into one program, so a function that depends on the width has it
// in its linked name. So it has whether there is a dot product of bytes.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)
#define SNUG_FOR_DOT(name) name##_dot
#else
#define SNUG_FOR_DOT(name) name
#endif

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define SNUG_LANES 16
#define SNUG_PANEL_COLUMNS 64
#define SNUG_FOR_WIDTH(name) SNUG_FOR_DOT(name##_16)
#elif defined(__AVX2__) && defined(__FMA__)
#define SNUG_LANES 8
#define SNUG_PANEL_COLUMNS 16
#define SNUG_FOR_WIDTH(name) SNUG_FOR_DOT(name##_8)
#else
#define SNUG_LANES 4
#define SNUG_PANEL_COLUMNS 16
#define SNUG_FOR_WIDTH(name) SNUG_FOR_DOT(name##_4)
#endif

#define SNUG_PANEL_ROWS 6

#endif
