autocmd BufRead,BufNewFile *.snug setfiletype snug
