p_folder: hidden by the folder
