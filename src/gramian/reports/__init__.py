"""What an analysis found, in words and pictures, and the HTML page that shows it."""
