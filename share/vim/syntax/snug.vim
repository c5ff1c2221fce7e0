" Syntax of Snug for Vim and Neovim.

if exists('b:current_syntax')
  finish
endif

syntax keyword snugStatement assert break continue import let return yield
syntax keyword snugStatement fn nextgroup=snugFunction skipwhite
syntax keyword snugConditional if else
syntax keyword snugRepeat for scan while
syntax keyword snugOperator and in not or
syntax keyword snugType f32 f64 f16 bf16 i8 i16 i32 i64 u8 u16 u32 u64 bool
syntax keyword snugConstant true false none inf nan

" These are keywords only where a name could not stand: before a name, or between two operands.
syntax match snugDeclaration /\v%(%(^|[;{])\s*)@<=%(const|dim|weight|state)\ze\s+\w/
syntax match snugDeclaration /\v%(%(^|[;{])\s*)@<=entry\ze\s+\w/ nextgroup=snugFunction skipwhite
syntax match snugKeyword /\v%([[:alnum:]_)\]}"']\s+)@<=%(from|limit|as)\ze\s+[[:alnum:]_("']/
syntax match snugFunction /\h\w*/ contained

syntax match snugNumber /\v<\d[0-9_]*%(\.[0-9_]*)?%([eE][-+]?\d+)?/
syntax match snugNumber /\v\w@<!\.\d[0-9_]*%([eE][-+]?\d+)?/
syntax match snugNumber /\v<0[xX][0-9a-fA-F_]+/
syntax match snugEscape /\\./ contained
syntax region snugString start=/"/ end=/"/ end=/$/ contains=snugEscape
syntax region snugString start=/'/ end=/'/ end=/$/ contains=snugEscape
syntax match snugComment /#.*/ contains=@Spell

highlight default link snugStatement Statement
highlight default link snugConditional Conditional
highlight default link snugRepeat Repeat
highlight default link snugOperator Operator
highlight default link snugType Type
highlight default link snugConstant Constant
highlight default link snugDeclaration Keyword
highlight default link snugKeyword Keyword
highlight default link snugFunction Function
highlight default link snugNumber Number
highlight default link snugEscape SpecialChar
highlight default link snugString String
highlight default link snugComment Comment

let b:current_syntax = 'snug'
