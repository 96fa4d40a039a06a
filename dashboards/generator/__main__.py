from . import OUTPUT, files

for name, text in files().items():
    (OUTPUT / name).write_text(text, newline="\n")
