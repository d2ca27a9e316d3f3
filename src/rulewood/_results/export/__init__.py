"""Result tables as text, files and the HTML report."""
