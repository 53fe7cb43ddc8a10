module bugs

go 1.19
